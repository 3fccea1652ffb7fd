// The stand-in refuses what a driver may refuse, and delays and reorders what a driver may.
#include "test/standin/test/Fixture.h"

#include <filesystem>
#include <set>
#include <thread>

namespace voltaic::standin {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Calls : public StandIn {
protected:
  /// Node `i` appends `i` to the log, and comes after the nodes `edges[i]`.
  ExecutableHandle appendingGraph(int *log, const std::vector<std::vector<int>> &edges) {
    GraphHandle graph = nullptr;
    ok(cuGraphCreate(&graph, 0));
    std::vector<NodeHandle> nodes(edges.size());
    for (int index = 0; index < std::ssize(edges); ++index) {
      std::vector<NodeHandle> after;
      for (const int earlier : edges[index])
        after.push_back(nodes[earlier]);
      void *arguments[] = {static_cast<void *>(&log), &index};
      const KernelNode node{function("append"), {1, 1, 1}, {1, 1, 1}, 0, arguments};
      ok(cuGraphAddKernelNode_v2(&nodes[index], graph, after.data(), after.size(), &node));
    }
    ExecutableHandle executable = nullptr;
    ok(cuGraphInstantiateWithFlags(&executable, graph, 0));
    ok(cuGraphDestroy(graph));
    return executable;
  }

  std::set<Words> ordersOf(const std::vector<std::vector<int>> &edges) {
    int *log = pinnedWords(1 + edges.size());
    const ExecutableHandle graph = appendingGraph(log, edges);
    std::set<Words> orders;
    for (int launch = 0; launch < 24; ++launch) {
      *log = 0;
      ok(cuGraphLaunch(graph, stream));
      ok(cuStreamSynchronize(stream));
      orders.emplace(log + 1, log + 1 + *log);
    }
    return orders;
  }

  /// Makes `later` wait for the work that `earlier` has now.
  static void order(StreamHandle earlier, StreamHandle later) {
    const EventHandle event = newEvent();
    ok(cuEventRecord(event, earlier));
    ok(cuStreamWaitEvent(later, event, 0));
    ok(cuEventDestroy_v2(event));
  }
};

/// Runs `body` in a process that has not yet called the driver, and expects it to print `pattern`.
void inFreshProcess(const char *pattern, const std::function<void()> &body) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((body(), std::exit(testing::Test::HasFailure())), testing::ExitedWithCode(0),
              pattern);
}

TEST(Startup, ComesFirstAndCanBeMadeToFail) {
  inFreshProcess("cuDeviceGetCount: cuInit has not succeeded", [] {
    int number = 0;
    ok(cuDriverGetVersion(&number));
    EXPECT_EQ(number, 13000);
    {
      const Setting setting("NO_DEVICE", "1");
      EXPECT_EQ(cuInit(0), kNoDevice);
    }
    const Setting setting("INIT_ERROR", "803");
    EXPECT_EQ(cuInit(0), kDriverMismatch);
    EXPECT_EQ(cuDeviceGetCount(&number), kNotInitialized);
  });
}

TEST(Counts, AreWrittenAtExit) {
  const std::string path = STANDIN_TEST_COUNTS;
  std::filesystem::remove(path);
  inFreshProcess("cuMemFree", [&] {
    setenv("VOLTAIC_STANDIN_COUNTS", path.c_str(), 1);
    ContextHandle context = nullptr;
    Address address = 0;
    ok(cuInit(0));
    ok(cuDevicePrimaryCtxRetain(&context, 0));
    ok(cuCtxSetCurrent(context));
    ok(cuMemAlloc_v2(&address, 512));
    ok(cuMemcpyHtoDAsync_v2(address, "seven", 5, nullptr));
    ok(cuStreamSynchronize(nullptr));
    cuMemFree_v2(address + 1);
  });
  std::ostringstream counts;
  counts << std::ifstream(path).rdbuf();
  for (const char *line : {"mistakes 1\n", "synchronizations 1\n", "bytes_to_device 5\n",
                           "peak_device_bytes 512\n", "cuMemAlloc 1\n", "cuGraphLaunch 0\n"})
    EXPECT_THAT(counts.str(), HasSubstr(line));
}

TEST_F(Calls, DescribeTheCard) {
  char name[16];
  ok(cuDeviceGetName(name, sizeof name, 0));
  EXPECT_STREQ(name, "stand-in");
  const auto capability = [] {
    int major = 0, minor = 0;
    ok(cuDeviceGetAttribute(&major, DeviceAttribute::CapabilityMajor, 0));
    ok(cuDeviceGetAttribute(&minor, DeviceAttribute::CapabilityMinor, 0));
    return major * 10 + minor;
  };
  EXPECT_EQ(capability(), 89);
  const Setting setting("CAPABILITY", "120");
  EXPECT_EQ(capability(), 120);
  expectMistake(kInvalidDevice, "no device 1", [&] { return cuDeviceGetName(name, 16, 1); });
}

TEST_F(Calls, NeedAContextOnEachThread) {
  std::thread([&] {
    expectMistake(kInvalidContext, "no current", [&] { return cuStreamSynchronize(stream); });
    ok(cuCtxSetCurrent(context));
    ok(cuStreamSynchronize(stream));
  }).join();
}

TEST_F(Calls, RefuseDeadHandles) {
  const FunctionHandle kernel = function("insist");
  const auto launch = [&] {
    return cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr);
  };
  ok(launch());
  expectMistake(kInvalidValue, "module is used", [&] { return cuModuleUnload(module); });
  ok(cuStreamSynchronize(stream));
  ok(cuStreamDestroy_v2(stream));
  expectMistake(kInvalidHandle, "not a live stream", launch);
  ok(cuModuleUnload(module));
  expectMistake(kInvalidHandle, "module was unloaded", launch);
}

TEST_F(Calls, RefuseCodeThatTheCardCannotRun) {
  char log[32];
  JitOption options[] = {JitOption::ErrorLog, JitOption::ErrorLogBytes};
  void *values[] = {log, std::bit_cast<void *>(sizeof log)};
  expectMistake(kInvalidPtx, "cannot run real PTX", [&] {
    return cuModuleLoadDataEx(&module, ".version 9.0\n.target sm_89\n", 2, options, values);
  });
  EXPECT_STREQ(log, "the stand-in cannot run real PT");
  {
    const Setting setting("CAPABILITY", "86");
    expectMistake(kInvalidPtx, "sm_89 cannot run on sm_86", [&] { return load(""); });
  }
  const Setting setting("DRIVER_VERSION", "12080");
  EXPECT_EQ(load(""), kUnsupportedPtxVersion);
}

TEST_F(Calls, CheckBothSidesOfACopy) {
  const Address device = deviceWords(4);
  int *pinned = pinnedWords(2);
  const auto expectRefused = [&](const char *pattern, Address to, const void *from, size_t bytes) {
    expectMistake(kInvalidValue, pattern,
                  [&] { return cuMemcpyHtoDAsync_v2(to, from, bytes, stream); });
  };
  ok(cuMemcpyHtoDAsync_v2(device + 8, pinned, 8, stream));
  expectRefused("from offset 9 overrun a device", device + 9, pinned, 8);
  expectRefused("overrun a pinned", device, pinned, 9);
  expectRefused("not in device memory", std::bit_cast<Address>(pinned), pinned, 4);
  expectRefused("not in pinned memory", device, std::bit_cast<void *>(device), 4);
}

TEST_F(Calls, HideDeviceMemoryFromTheHost) {
  const Address device = deviceWords(1);
  ok(run("set", {}, device, 1));
  EXPECT_DEATH(*std::bit_cast<volatile int *>(device) = 2, "SEGV");
}

TEST_F(Calls, FreeOnlyIdleMemory) {
  const Address device = deviceWords(1);
  ok(launchOn(stream, "set", {}, device, 1));
  expectMistake(kInvalidValue, "memory is used", [&] { return cuMemFree_v2(device); });
  ok(cuStreamSynchronize(stream));
  ok(cuMemFree_v2(device));
  expectMistake(kInvalidValue, "not in device memory", [&] { return cuMemFree_v2(device); });
}

TEST_F(Calls, RunOutOfMemory) {
  const Setting setting("FREE_BYTES", "4096");
  const Address first = deviceWords(768);
  size_t freeBytes = 0, totalBytes = 0;
  ok(cuMemGetInfo_v2(&freeBytes, &totalBytes));
  EXPECT_EQ(freeBytes, 1024);
  Address second = 0;
  EXPECT_EQ(cuMemAlloc_v2(&second, 1025), kOutOfMemory);
  ok(cuMemFree_v2(first));
  ok(cuMemAlloc_v2(&second, 4096));
}

TEST_F(Calls, ReadPinnedMemoryLateAndPageableMemoryAtOnce) {
  const Address device = deviceWords(2);
  int *pinned = pinnedWords(1);
  int pageable = 0;
  ok(cuMemcpyHtoDAsync_v2(device, pinned, 4, stream));
  ok(cuMemcpyHtoDAsync_v2(device + 4, &pageable, 4, stream));
  *pinned = pageable = 1;
  EXPECT_THAT(read(device, 2), ElementsAre(1, 0));
}

TEST_F(Calls, RunOnlyWhatTheHostWaitsFor) {
  int *out = pinnedWords(2);
  const EventHandle start = newEvent(), middle = newEvent();
  ok(cuEventRecord(start, stream));
  ok(launchOn(stream, "set", {}, out, 1));
  ok(cuEventRecord(middle, stream));
  ok(launchOn(stream, "set", {}, out + 1, 2));
  float milliseconds = 0;
  EXPECT_EQ(cuEventElapsedTime(&milliseconds, start, middle), kNotReady);
  EXPECT_THAT(Words(out, out + 2), ElementsAre(0, 0));
  ok(cuEventSynchronize(middle));
  ok(cuEventElapsedTime(&milliseconds, start, middle));
  EXPECT_THAT(Words(out, out + 2), ElementsAre(1, 0));
  expectMistake(kInvalidHandle, "never recorded",
                [&] { return cuEventElapsedTime(&milliseconds, start, newEvent()); });
}

TEST_F(Calls, ShowAReadThatDoesNotWaitForAnotherStream) {
  const StreamHandle producer = newStream();
  const auto valuesRead = [&](bool waits) {
    std::set<int> values;
    for (int trial = 0; trial < 16; ++trial) {
      int *words = pinnedWords(2);
      ok(launchOn(producer, "set", {}, words, 1));
      if (waits)
        order(producer, stream);
      ok(run("copy", {}, words + 1, words));
      values.insert(words[1]);
    }
    return values;
  };
  EXPECT_THAT(valuesRead(true), ElementsAre(1));
  EXPECT_THAT(valuesRead(false), testing::Contains(0));
}

TEST_F(Calls, ShowAWriteThatDoesNotWaitForAnotherStream) {
  const StreamHandle producer = newStream();
  const auto valuesRead = [&](bool waits) {
    std::set<int> values;
    for (int trial = 0; trial < 16; ++trial) {
      int *words = pinnedWords(2);
      ok(launchOn(stream, "copy", {}, words + 1, words));
      if (waits)
        order(stream, producer);
      ok(launchOn(producer, "set", {}, words, 1));
      ok(cuStreamSynchronize(stream));
      ok(cuStreamSynchronize(producer));
      values.insert(words[1]);
    }
    return values;
  };
  EXPECT_THAT(valuesRead(true), ElementsAre(0));
  EXPECT_THAT(valuesRead(false), testing::Contains(1));
}

TEST_F(Calls, RunAGraphInEveryOrderThatItsEdgesAllow) {
  EXPECT_THAT(ordersOf({{}, {0}, {0}, {1, 2}}), ElementsAre(Words{0, 1, 2, 3}, Words{0, 2, 1, 3}));
}

TEST_F(Calls, ShowAMissingEdgeAcrossALongChainAtTheFirstLaunch) {
  std::vector<std::vector<int>> edges(2);
  while (edges.size() < 40)
    edges.push_back({static_cast<int>(edges.size()) - 1});
  int *log = pinnedWords(41);
  ok(cuGraphLaunch(appendingGraph(log, edges), stream));
  ok(cuStreamSynchronize(stream));
  EXPECT_THAT(Words(log + 39, log + 41), ElementsAre(39, 0));
}

TEST_F(Calls, FailForGoodOnceTheChosenGraphLaunchRuns) {
  const Setting setting("FAIL_AT_GRAPH_LAUNCH", "2");
  int *log = pinnedWords(4);
  const ExecutableHandle graph = appendingGraph(log, {{}});
  for (int launch = 0; launch < 3; ++launch)
    ok(cuGraphLaunch(graph, stream));
  EXPECT_EQ(cuStreamSynchronize(stream), kIllegalAddress);
  EXPECT_EQ(*log, 1);
  EXPECT_EQ(cuGraphLaunch(graph, stream), kIllegalAddress);
  const char *name = nullptr;
  ok(cuGetErrorName(kIllegalAddress, &name));
  EXPECT_STREQ(name, "CUDA_ERROR_ILLEGAL_ADDRESS");
}

} // namespace
} // namespace voltaic::standin
