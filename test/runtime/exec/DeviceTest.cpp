// A back end that is written against Device.h alone must be able to train and resume.
#include "runtime/exec/Device.h"
#include "runtime/train/Train.h"
#include "test/runtime/Fixture.h"

namespace voltaic::rt {
namespace {

/// Defines only what a back end must. It runs the artifact's code itself, one tile after another.
class SerialDevice : public Device {
public:
  explicit SerialDevice(const Artifact &artifact)
      : Device(artifact), state(artifact.variant().state_bytes),
        arena(artifact.variant().arena_bytes), scratch(artifact.variant().scratch_bytes) {
    description = {"serial", "Serial 1", "plain", state.size(), arena.size(), 0, 1, "7.0"};
  }

  void invoke(uint32_t entry, const void *const *inputs, void *const *outputs) override {
    const auto launch = [](void *scratch, uint32_t, voltaic_kernel_t kernel, void *const *arguments,
                           int64_t tiles) {
      for (int64_t tile = 0; tile < tiles; ++tile)
        kernel(arguments, tile, scratch);
    };
    const voltaic_call_v1_t call{state.data(), arena.data(), inputs,
                                 outputs,      launch,       scratch.data()};
    artifact().code(entry)(&call);
  }
  void copyStateTo(std::byte *hostCopy) override { std::ranges::copy(state.as(), hostCopy); }
  void copyStateFrom(const std::byte *hostCopy) override {
    std::copy_n(hostCopy, state.size(), state.data());
  }
  double peakGflops() override { return 1; }

private:
  Buffer state, arena, scratch;
};

/// Delivers results only when it is finished, as a device that works ahead of the host may.
class LateQueue final : public BatchQueue {
public:
  LateQueue(Device &device, Call &call, Receiver receiver, size_t &maxInFlight)
      : device(device), call(call), receiver(std::move(receiver)), maxInFlight(maxInFlight) {}

  void submit(const Rows &rows, Members members) override {
    bindBatch(call, rows, members);
    device.run(call);
    Result &result = results.emplace_back(Result{&rows, {members.begin(), members.end()}, {}});
    for (size_t port = 0; port < call.entry().outputs.size(); ++port)
      std::ranges::copy(call.output(port), std::back_inserter(result.outputs));
    maxInFlight = std::max(maxInFlight, results.size());
  }
  void finish() override {
    for (const Result &result : std::exchange(results, {})) {
      call.unpackOutputs(result.outputs.data());
      receiver(call, *result.rows, result.members);
    }
  }

private:
  struct Result {
    const Rows *rows;
    std::vector<uint32_t> members;
    std::vector<std::byte> outputs;
  };

  Device &device;
  Call &call;
  Receiver receiver;
  size_t &maxInFlight;
  std::vector<Result> results;
};

struct LateFeeder final : Feeder {
  LateFeeder(Device &device, size_t &maxInFlight) : Feeder(device), maxInFlight(maxInFlight) {}
  std::unique_ptr<BatchQueue> makeQueue(Call &call, BatchQueue::Receiver receiver) override {
    return std::make_unique<LateQueue>(device, call, std::move(receiver), maxInFlight);
  }
  size_t &maxInFlight;
};

struct LateDevice final : SerialDevice {
  LateDevice(const Artifact &artifact, size_t &maxInFlight)
      : SerialDevice(artifact), maxInFlight(maxInFlight) {}
  std::unique_ptr<Feeder> feed(const std::vector<const Split *> & /*splits*/) override {
    return std::make_unique<LateFeeder>(*this, maxInFlight);
  }
  size_t &maxInFlight;
};

class OtherBackEnd : public InScratchFolder {
protected:
  OtherBackEnd() {
    program.dataset->rows = 40;
    program.dataset->val_split = 0.2;
    program.training->steps = 60;
    program.training->eval_every = 20;
  }

  static RunOptions onCpu(const fs::path &folder) { return {folder, true, {}, 1, true}; }
  template <typename Kind, typename... Arguments>
  static RunOptions on(const fs::path &folder, Arguments... arguments) {
    RunOptions options = onCpu(folder);
    options.openDevice = [=](const Artifact &artifact, int, schema::Device) {
      return std::make_unique<Kind>(artifact, arguments...);
    };
    return options;
  }

  void expectSameAsCpu(const fs::path &folder) {
    train(artifact, program, onCpu("cpu"));
    for (const char *file : {"weights.safetensors", "metrics.jsonl"})
      EXPECT_EQ(readFile(folder / file), readFile(fs::path("cpu") / file)) << file;
  }

  Artifact artifact = Artifact::load(artifactFile());
  schema::ProgramT program = *artifact.manifest().program;
  size_t maxInFlight = 0;
};

TEST_F(OtherBackEnd, TrainsAndIsRecordedInTheManifest) {
  train(artifact, program, on<SerialDevice>("serial"));
  expectSameAsCpu("serial");
  EXPECT_THAT(
      readFile("serial/manifest.json"),
      testing::AllOf(HasSubstr(R"("device": "serial")"), HasSubstr(R"("driver_serial": "7.0")")));
}

TEST_F(OtherBackEnd, ResumesARunOfTheCpuWithManyBatchesInFlight) {
  RunOptions first = onCpu("moved");
  first.stopAfter = 25;
  EXPECT_EQ(train(artifact, program, first).outcome, Outcome::Paused);
  train(artifact, program, on<LateDevice>("moved", std::ref(maxInFlight)));
  EXPECT_EQ(maxInFlight, 20U);
  expectSameAsCpu("moved");
}

TEST_F(OtherBackEnd, BlamesTheStepThatDivergedAlthoughLaterOnesHaveRun) {
  program.training->lr = 1e10;
  const auto failureOf = [&](const RunOptions &options) -> std::string {
    try {
      train(artifact, program, options);
    } catch (const Error &error) {
      return std::string(error.what(), std::string_view(error.what()).find(';'));
    }
    return "";
  };
  const std::string expected = failureOf(onCpu("cpu"));
  EXPECT_THAT(expected, HasSubstr("NaN or infinite"));
  EXPECT_EQ(failureOf(on<LateDevice>("late", std::ref(maxInFlight))), expected);
  EXPECT_EQ(maxInFlight, 20U);
}

} // namespace
} // namespace voltaic::rt
