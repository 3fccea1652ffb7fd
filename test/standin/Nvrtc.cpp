// libnvrtc.so.13. It checks the options and wraps the source, which the driver compiles.
#include "test/standin/Ptx.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <span>

namespace voltaic::standin::nvrtc {

enum Result : int {
  kSuccess = 0,
  kInvalidInput = 3,
  kInvalidProgram = 4,
  kInvalidOption = 5,
};

struct Program {
  std::string source, log, ptx;
};

namespace {

/// Those that NVRTC 13.0 knows. The first is its default.
constexpr int kArchitectures[] = {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};

/// Options that ask for what the stand-in does anyway. It ignores NDEBUG so that `assert` checks.
constexpr std::string_view kKnownOptions[] = {"--std=c++17",     "--fmad=false",     "--ftz=false",
                                              "--prec-div=true", "--prec-sqrt=true", "--no-cache",
                                              "-DNDEBUG"};

Result compile(Program &program, std::span<const char *const> options) {
  program.log.clear();
  program.ptx.clear();
  Ptx ptx{kArchitectures[0], program.source};
  for (const std::string_view option : options) {
    const int *architecture = std::ranges::find_if(kArchitectures, [&](int known) {
      return option == fmt::format("--gpu-architecture=compute_{}", known);
    });
    if (architecture != std::end(kArchitectures)) {
      ptx.architecture = *architecture;
    } else if (std::ranges::count(kKnownOptions, option) == 0) {
      program.log = fmt::format("stand-in: unknown option `{}`", option);
      return kInvalidOption;
    }
  }
  program.ptx = ptx.print();
  return kSuccess;
}

Result measure(const Program *program, std::string Program::*text, size_t *bytes) {
  if (!program || !bytes)
    return program ? kInvalidInput : kInvalidProgram;
  *bytes = (program->*text).size() + 1;
  return kSuccess;
}

Result copy(const Program *program, std::string Program::*text, char *buffer) {
  if (!program || !buffer)
    return program ? kInvalidInput : kInvalidProgram;
  std::memcpy(buffer, (program->*text).c_str(), (program->*text).size() + 1);
  return kSuccess;
}

} // namespace

#pragma GCC visibility push(default)
extern "C" {

Result nvrtcVersion(int *major, int *minor) {
  if (!major || !minor)
    return kInvalidInput;
  *major = kCudaVersion / 1000;
  *minor = kCudaVersion % 1000 / 10;
  return kSuccess;
}

const char *nvrtcGetErrorString(Result result) {
  switch (result) {
  case kSuccess:
    return "NVRTC_SUCCESS";
  case kInvalidInput:
    return "NVRTC_ERROR_INVALID_INPUT";
  case kInvalidProgram:
    return "NVRTC_ERROR_INVALID_PROGRAM";
  case kInvalidOption:
    return "NVRTC_ERROR_INVALID_OPTION";
  }
  return "NVRTC_ERROR unknown";
}

Result nvrtcCreateProgram(Program **program, const char *source, const char * /*name*/,
                          int headerCount, const char *const * /*headers*/,
                          const char *const * /*headerNames*/) {
  if (!program)
    return kInvalidProgram;
  if (!source || headerCount != 0)
    return kInvalidInput;
  *program = new Program{source, {}, {}};
  return kSuccess;
}

Result nvrtcDestroyProgram(Program **program) {
  if (!program || !*program)
    return kInvalidProgram;
  delete *program;
  *program = nullptr;
  return kSuccess;
}

Result nvrtcCompileProgram(Program *program, int optionCount, const char *const *options) {
  if (!program)
    return kInvalidProgram;
  if (optionCount < 0 || (optionCount > 0 && !options))
    return kInvalidInput;
  return compile(*program, {options, static_cast<size_t>(optionCount)});
}

Result nvrtcGetProgramLogSize(Program *program, size_t *bytes) {
  return measure(program, &Program::log, bytes);
}

Result nvrtcGetProgramLog(Program *program, char *log) { return copy(program, &Program::log, log); }

Result nvrtcGetPTXSize(Program *program, size_t *bytes) {
  return measure(program, &Program::ptx, bytes);
}

Result nvrtcGetPTX(Program *program, char *ptx) { return copy(program, &Program::ptx, ptx); }

} // extern "C"
#pragma GCC visibility pop

} // namespace voltaic::standin::nvrtc
