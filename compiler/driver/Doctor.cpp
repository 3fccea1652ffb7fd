#include "compiler/driver/Doctor.h"

#include "compiler/driver/compile/Placement.h"
#include "compiler/schedule/Target.h"
#include "compiler/target/cuda/Nvrtc.h"
#include "runtime/backends/Gpu.h"
#include "runtime/data/Catalog.h"
#include "runtime/data/Fetch.h"
#include "runtime/data/NamedSets.h"
#include "runtime/support/Buffer.h"
#include "runtime/support/Counted.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Processor.h"

#include <dlfcn.h>
#include <llvm/Support/Program.h>
#include <llvm/TargetParser/Host.h>
#include <unistd.h>

namespace voltaic::driver {
namespace {

using Findings = std::vector<Finding>;
using enum Finding::Status;

/// Splits an error into a fault and its remedy, which most of Voltaic's errors give after a
/// semicolon. `otherwise` is the remedy for one that gives none.
Finding faultFrom(std::string name, Finding::Status status, const std::string &message,
                  const std::string &otherwise) {
  const size_t split = message.find("; ");
  return {std::move(name), status, message.substr(0, split),
          split == std::string::npos ? otherwise : message.substr(split + 2)};
}

Finding examineCpu() {
  const std::string name = llvm::sys::getHostCPUName().str();
  if (bestCpuTarget().empty())
    return {"cpu", Error, name + " lacks AVX2 or FMA",
            "use a newer processor, or let the virtual machine pass those features through"};
  return {"cpu", Ok,
          fmt::format("{} ({}), {} by default, {} of memory", name, bestCpuTarget(),
                      rt::counted(rt::defaultThreadCount(), "thread"),
                      rt::showBytes(rt::memoryLimit()))};
}

Finding examineDriver() {
  const rt::GpuDriverStatus driver = rt::examineGpuDriver();
  if (driver.version > 0)
    return {"driver", Ok, "supports CUDA " + rt::showCudaVersion(driver.version)};
  if (driver.fault.empty())
    return {"driver", Absent, "there is no NVIDIA card or driver"};
  return {"driver", Warning, driver.fault, driver.remedy};
}

Finding examineGpu(const std::optional<rt::GpuInfo> &gpu) {
  if (!gpu)
    return {"gpu", Absent, "none can be used, so training runs on the CPU"};
  const std::string detail =
      fmt::format("{} (sm_{}), {}", gpu->name, gpu->architecture, rt::showBytes(gpu->memoryBytes));
  if (std::cmp_less(gpu->architecture, cuda::kOldestArchitecture))
    return {"gpu", Warning, detail + ", is too old",
            fmt::format("use a card of sm_{} (Ampere) or later, or the CPU",
                        cuda::kOldestArchitecture)};
  return {"gpu", Ok, detail};
}

Finding examineNvrtc(bool hasGpu) {
  try {
    const int version = orThrow(cuda::nvrtcVersion());
    // NVRTC must also compile, and suit the card and its driver.
    orThrow(cuda::architectureFor(cuda::kOldestArchitecture));
    if (hasGpu)
      nativeArchitecture();
    return {"nvrtc", Ok, "of CUDA " + rt::showCudaVersion(version)};
  } catch (const rt::Error &error) {
    return faultFrom("nvrtc", hasGpu ? Warning : Absent, error.what(), "install NVRTC again");
  }
}

Finding examineKnownAnswers(bool canRun) {
  const std::string name = "known_answers";
  if (!canRun)
    return {name, Absent, "the check needs a GPU and NVRTC"};
  try {
    rt::checkKnownAnswers(cachedKnownAnswers(nativeArchitecture()), /*useCache=*/false);
    return {name, Ok, "every kind of kernel gives the CPU's bits"};
  } catch (const rt::Error &error) {
    return faultFrom(name, Warning, error.what(), "train on the CPU, or try another driver");
  }
}

/// Loading a plugin also loads the library that it is built on.
Finding examinePlugin(const std::string &name, std::string_view library, std::string_view flag) {
  const std::string file = fmt::format("libvoltaic-{}.so", name);
  if (dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL))
    return {name, Ok, fmt::format("ready for `{}`", flag)};
  return {name, Absent, fmt::format("only `{}` needs it ({})", flag, dlerror()),
          fmt::format("install {}; in a checkout, run tools/setup and build again", library)};
}

Finding examineMpi() {
  Finding plugin = examinePlugin("mpi", "Open MPI", "--ranks");
  if (plugin.status == Ok && !llvm::sys::findProgramByName("mpirun"))
    return {"mpi", Absent, "Open MPI's library is there, but `mpirun` is not on the PATH",
            "install openmpi-bin, or on Fedora run `module load mpi`"};
  return plugin;
}

Finding examineCache(std::string name, const fs::path &folder) {
  constexpr uint64_t kLittleRoom = uint64_t{256} << 20;
  constexpr const char *kElsewhere = "set XDG_CACHE_HOME to a folder that you can write to";
  if (folder.empty())
    return {std::move(name), Warning, "there is no home folder", kElsewhere};
  std::error_code ignored;
  fs::path existing = fs::absolute(folder);
  while (!fs::exists(existing, ignored))
    existing = existing.parent_path();
  if (!fs::is_directory(existing, ignored) || access(existing.c_str(), W_OK | X_OK) != 0)
    return {std::move(name), Warning,
            fmt::format("{} is not a folder that can be written to", existing.string()),
            kElsewhere};

  uint64_t bytes = 0;
  for (const auto &entry : fs::recursive_directory_iterator(
           folder, fs::directory_options::skip_permission_denied, ignored))
    if (const uint64_t size = entry.file_size(ignored); !ignored)
      bytes += size;
  const uint64_t room = fs::space(existing, ignored).available;
  const std::string detail = fmt::format("{} holds {}, with {} free", folder.string(),
                                         rt::showBytes(bytes), rt::showBytes(room));
  if (room < kLittleRoom)
    return {std::move(name), Warning, detail, "make room, or set XDG_CACHE_HOME to another disk"};
  return {std::move(name), Ok, detail};
}

Finding examineDataset(const rt::NamedSet &set) {
  const std::string name(set.name);
  try {
    if (const fs::path folder = rt::folderOfNamedSet(set.name); !folder.empty())
      return {name, Ok, "in " + folder.string()};
    if (!rt::isOffline())
      return {name, Absent, "will be downloaded when it is first used"};
    return {name, Absent, "not here, and VOLTAIC_OFFLINE forbids downloading it",
            fmt::format("unset that, or put its files in $VOLTAIC_DATA/{}", name)};
  } catch (const rt::Error &error) {
    return {name, Warning, error.what(),
            "replace those files with the published ones, or remove them all"};
  }
}

} // namespace

std::string bestCpuTarget() {
  for (llvm::StringRef name : schedule::kTargetNames)
    if (llvm::all_of(schedule::findTarget(name)->features, rt::hasCpuFeature))
      return name.str();
  return "";
}

Findings examineMachine() {
  const Finding gpu = examineGpu(rt::findGpu());
  const Finding nvrtc = examineNvrtc(gpu.status == Ok);
  Findings findings{examineCpu(),
                    gpu,
                    examineDriver(),
                    nvrtc,
                    examineKnownAnswers(gpu.status == Ok && nvrtc.status == Ok),
                    examinePlugin("onednn", "oneDNN", "--kernels onednn"),
                    examineMpi(),
                    examineCache("compile_cache", rt::cacheFolder("compiled")),
                    examineCache("dataset_cache", rt::cacheFolder("datasets"))};
  std::error_code absent;
  if (const std::string data = rt::environmentValue("VOLTAIC_DATA");
      !data.empty() && !fs::is_directory(data, absent))
    findings.push_back({"VOLTAIC_DATA", Warning, data + " is not a folder",
                        "set it to the folder of your datasets, or unset it"});
  for (const rt::NamedSet &set : rt::namedSets())
    findings.push_back(examineDataset(set));
  return findings;
}

} // namespace voltaic::driver
