// Calls the stand-in directly, with a context, a stream and the kernels of Kernels.cu.
#pragma once

#include "test/standin/Failure.h"
#include "test/standin/Ptx.h"
#include "test/standin/driver/Functions.h"

#include <gmock/gmock.h>

#include <bit>
#include <cstring>
#include <fstream>
#include <sstream>

namespace voltaic::standin {

using Words = std::vector<int>;

inline void ok(Result result, int line = __builtin_LINE()) {
  EXPECT_EQ(result, kSuccess) << "on line " << line;
}

/// Expects `action` to return `code`, and the stand-in to explain it with `pattern`.
inline void expectMistake(Result code, const char *pattern, const std::function<Result()> &action) {
  testing::internal::CaptureStderr();
  const Result result = action();
  EXPECT_THAT(testing::internal::GetCapturedStderr(), testing::ContainsRegex(pattern));
  EXPECT_EQ(result, code) << pattern;
}

class Setting {
public:
  Setting(const std::string &name, const std::string &value) : variable("VOLTAIC_STANDIN_" + name) {
    setenv(variable.c_str(), value.c_str(), 1);
  }
  ~Setting() { unsetenv(variable.c_str()); }

private:
  std::string variable;
};

struct Shape {
  unsigned blocks = 1, threads = 1, sharedBytes = 0;
};

class StandIn : public testing::Test {
protected:
  void SetUp() override { open(); }
  void TearDown() override { ok(cuDevicePrimaryCtxRelease_v2(0)); }

  void open() {
    ok(cuInit(0));
    ok(cuDevicePrimaryCtxRetain(&context, 0));
    ok(cuCtxSetCurrent(context));
    stream = newStream();
    std::ostringstream source;
    source << std::ifstream(STANDIN_TEST_KERNELS).rdbuf();
    ok(load(source.str()));
  }

  /// The only way on after a kernel has failed.
  void reopen() {
    ok(cuDevicePrimaryCtxRelease_v2(0));
    open();
  }

  Result load(std::string_view source) {
    return cuModuleLoadDataEx(&module, Ptx{89, source}.print().c_str(), 0, nullptr, nullptr);
  }

  FunctionHandle function(const char *name) {
    FunctionHandle handle = nullptr;
    ok(cuModuleGetFunction(&handle, module, name));
    return handle;
  }

  static StreamHandle newStream() {
    StreamHandle handle = nullptr;
    ok(cuStreamCreate(&handle, kStreamNonBlocking));
    return handle;
  }

  static EventHandle newEvent(unsigned flags = 0) {
    EventHandle handle = nullptr;
    ok(cuEventCreate(&handle, flags));
    return handle;
  }

  static Address deviceWords(size_t count) {
    Address address = 0;
    ok(cuMemAlloc_v2(&address, count * sizeof(int)));
    return address;
  }

  static int *pinnedWords(size_t count) {
    void *address = nullptr;
    ok(cuMemAllocHost_v2(&address, count * sizeof(int)));
    return static_cast<int *>(std::memset(address, 0, count * sizeof(int)));
  }

  Words read(Address address, size_t count) {
    Words words(count);
    ok(cuMemcpyDtoHAsync_v2(words.data(), address, count * sizeof(int), stream));
    ok(cuStreamSynchronize(stream));
    return words;
  }

  template <typename... Values>
  Result launchOn(StreamHandle target, const char *name, Shape shape, Values... values) {
    void *arguments[] = {static_cast<void *>(&values)..., nullptr};
    return cuLaunchKernel(function(name), shape.blocks, 1, 1, shape.threads, 1, 1,
                          shape.sharedBytes, target, arguments, nullptr);
  }

  /// Launches and waits.
  template <typename... Values>
  Result run(const char *name, Shape shape, Values... values) {
    const Result launched = launchOn(stream, name, shape, values...);
    return launched == kSuccess ? cuStreamSynchronize(stream) : launched;
  }

  ContextHandle context = nullptr;
  ModuleHandle module = nullptr;
  StreamHandle stream = nullptr;
};

} // namespace voltaic::standin
