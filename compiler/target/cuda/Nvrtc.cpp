#include "compiler/target/cuda/Nvrtc.h"

#include <fmt/format.h>
#include <llvm/ADT/SmallVectorExtras.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Path.h>
#include <llvm/Support/Process.h>

#include <dlfcn.h>

#include <filesystem>
#include <memory>
#include <variant>
#include <vector>

namespace voltaic::cuda {
namespace {

namespace fs = std::filesystem;

// These declare the parts of nvrtc.h that are used, so that building needs no toolkit.
enum Result : int { kSuccess = 0, kInvalidOption = 5 };
struct NvrtcProgram;

struct Library {
  Result (*version)(int *major, int *minor);
  const char *(*errorString)(Result);
  Result (*create)(NvrtcProgram **, const char *source, const char *name, int headerCount,
                   const char *const *headers, const char *const *headerNames);
  Result (*destroy)(NvrtcProgram **);
  Result (*compile)(NvrtcProgram *, int optionCount, const char *const *options);
  Result (*logSize)(NvrtcProgram *, size_t *);
  Result (*log)(NvrtcProgram *, char *);
  Result (*ptxSize)(NvrtcProgram *, size_t *);
  Result (*ptx)(NvrtcProgram *, char *);

  int major = 0;
  int minor = 0;

  int cudaVersion() const { return major * 1000 + minor * 10; }
};

constexpr const char *kRemedy = "run `tools/setup --cuda`, or install CUDA 12 or 13";

template <typename... Arguments>
llvm::Error nvrtcError(fmt::format_string<Arguments...> format, Arguments &&...arguments) {
  return llvm::createStringError(fmt::format(format, std::forward<Arguments>(arguments)...));
}

/// An empty path stands for the loader's own search. The copy that tools/setup installs comes
/// before that, because it is there only if the system's does not suit the driver.
std::vector<fs::path> searchFolders() {
  std::vector<fs::path> folders;
  const std::string chosen = llvm::sys::Process::GetEnv("LD_LIBRARY_PATH").value_or("");
  for (llvm::StringRef folder : llvm::split(chosen, ':'))
    if (!folder.empty())
      folders.emplace_back(folder.str());
  if (llvm::SmallString<128> cache; llvm::sys::path::cache_directory(cache))
    folders.push_back(fs::path(cache.c_str()) / "voltaic/cuda/lib");
  folders.emplace_back();
  if (const auto home = llvm::sys::Process::GetEnv("CUDA_HOME"); home && !home->empty())
    folders.push_back(fs::path(*home) / "lib64");
  folders.emplace_back("/usr/local/cuda/lib64");
  return folders;
}

llvm::Expected<Library> bind(void *handle, const fs::path &file) {
  const auto find = [handle]<typename Function>(Function *&function, const char *name) {
    function = reinterpret_cast<Function *>(dlsym(handle, name));
    return function != nullptr;
  };
  Library nvrtc{};
  if (!(find(nvrtc.version, "nvrtcVersion") && find(nvrtc.errorString, "nvrtcGetErrorString") &&
        find(nvrtc.create, "nvrtcCreateProgram") && find(nvrtc.destroy, "nvrtcDestroyProgram") &&
        find(nvrtc.compile, "nvrtcCompileProgram") &&
        find(nvrtc.logSize, "nvrtcGetProgramLogSize") && find(nvrtc.log, "nvrtcGetProgramLog") &&
        find(nvrtc.ptxSize, "nvrtcGetPTXSize") && find(nvrtc.ptx, "nvrtcGetPTX")) ||
      nvrtc.version(&nvrtc.major, &nvrtc.minor) != kSuccess)
    return nvrtcError("`{}` is not a working NVRTC; {}", file.string(), kRemedy);

  // NVRTC opens its builtins library by name alone, which succeeds for any folder once that library
  // is loaded. If it is missing, the log of the first compilation says so.
  const fs::path builtins =
      file.parent_path() / fmt::format("libnvrtc-builtins.so.{}.{}", nvrtc.major, nvrtc.minor);
  dlopen(builtins.c_str(), RTLD_LAZY | RTLD_LOCAL);
  return nvrtc;
}

llvm::Expected<Library> load() {
  for (const fs::path &folder : searchFolders()) {
    for (const char *name : {"libnvrtc.so.13", "libnvrtc.so.12"}) {
      const fs::path file = folder / name;
      if (void *handle = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL))
        return bind(handle, file);
      if (std::error_code absent; !folder.empty() && fs::exists(file, absent))
        return nvrtcError("NVRTC cannot be loaded ({}); {}", dlerror(), kRemedy);
    }
  }
  return nvrtcError("compiling for a GPU needs NVIDIA's NVRTC library, which is not installed; {}",
                    kRemedy);
}

/// The library is searched for once, and never unloaded.
llvm::Expected<const Library &> library() {
  using Outcome = std::variant<Library, std::string>;
  static const Outcome outcome = []() -> Outcome {
    llvm::Expected<Library> loaded = load();
    return loaded ? Outcome(*loaded) : llvm::toString(loaded.takeError());
  }();
  if (const auto *reason = std::get_if<std::string>(&outcome))
    return llvm::createStringError(*reason);
  return std::get<Library>(outcome);
}

std::vector<std::string> optionsFor(const Library &nvrtc, int architecture) {
  std::vector<std::string> options{
      fmt::format("--gpu-architecture=compute_{}", architecture), "--std=c++17", "-DNDEBUG",
      // The numerics contract: IEEE arithmetic, and an FMA only where one is written.
      "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true"};
  // From 12.9 on NVRTC would start the GPU driver, only to reach its cache.
  if (nvrtc.cudaVersion() >= 12090)
    options.emplace_back("--no-cache");
  return options;
}

struct Compilation {
  Result result = kSuccess;
  /// The PTX, or after a failure the log.
  std::string text;
};

Compilation compile(const Library &nvrtc, const std::string &source, int architecture) {
  NvrtcProgram *program = nullptr;
  if (const Result created =
          nvrtc.create(&program, source.c_str(), "kernels.cu", 0, nullptr, nullptr))
    return {created, {}};
  const std::unique_ptr<NvrtcProgram *, Result (*)(NvrtcProgram **)> destroyer(&program,
                                                                               nvrtc.destroy);

  const auto read = [program](auto getSize, auto getText) {
    Compilation copied;
    size_t size = 0;
    copied.result = getSize(program, &size);
    if (copied.result != kSuccess || size == 0)
      return copied;
    copied.text.resize(size);
    copied.result = getText(program, copied.text.data());
    // The size counts a final null.
    copied.text.pop_back();
    return copied;
  };
  const std::vector<std::string> options = optionsFor(nvrtc, architecture);
  const auto pointers = llvm::map_to_vector(options, [](auto &option) { return option.c_str(); });
  if (const Result compiled =
          nvrtc.compile(program, static_cast<int>(pointers.size()), pointers.data()))
    return {compiled, read(nvrtc.logSize, nvrtc.log).text};
  return read(nvrtc.ptxSize, nvrtc.ptx);
}

llvm::Error tooOld(int architecture) {
  return nvrtcError("Voltaic's kernels need a GPU of sm_{} (Ampere) or later, not sm_{}",
                    kOldestArchitecture, architecture);
}

llvm::Error explain(const Library &nvrtc, const Compilation &failed, int architecture) {
  // Every other option is as old as NVRTC 12.0, or chosen by the version.
  if (failed.result == kInvalidOption)
    return nvrtcError(
        "NVRTC {}.{} does not know the architecture sm_{}; name an earlier one, such as "
        "sm_{}, whose code also runs on later cards",
        nvrtc.major, nvrtc.minor, architecture, kOldestArchitecture);
  return nvrtcError("NVRTC {}.{} failed on the generated kernels ({}):\n{}", nvrtc.major,
                    nvrtc.minor, nvrtc.errorString(failed.result),
                    llvm::StringRef(failed.text).rtrim().str());
}

} // namespace

llvm::Expected<Ptx> compileToPtx(const std::string &source, int architecture) {
  if (architecture < kOldestArchitecture)
    return tooOld(architecture);
  llvm::Expected<const Library &> nvrtc = library();
  if (!nvrtc)
    return nvrtc.takeError();
  Compilation compiled = compile(*nvrtc, source, architecture);
  if (compiled.result != kSuccess)
    return explain(*nvrtc, compiled, architecture);
  return Ptx{std::move(compiled.text), nvrtc->cudaVersion()};
}

llvm::Expected<int> nvrtcVersion() {
  llvm::Expected<const Library &> nvrtc = library();
  if (!nvrtc)
    return nvrtc.takeError();
  return nvrtc->cudaVersion();
}

llvm::Expected<int> architectureFor(int capability) {
  if (capability < kOldestArchitecture)
    return tooOld(capability);
  llvm::Expected<const Library &> nvrtc = library();
  if (!nvrtc)
    return nvrtc.takeError();
  for (int architecture = capability;; --architecture) {
    const Compilation probe = compile(*nvrtc, "", architecture);
    if (probe.result == kSuccess)
      return architecture;
    if (probe.result != kInvalidOption || architecture == kOldestArchitecture)
      return explain(*nvrtc, probe, architecture);
  }
}

} // namespace voltaic::cuda
