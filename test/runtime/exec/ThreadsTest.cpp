// The parts that run side by side, all at work together. ThreadSanitizer sees only what runs.
#include "runtime/formats/ArrayFile.h"
#include "runtime/step/Model.h"
#include "runtime/train/Train.h"
#include "test/runtime/Fixture.h"

namespace voltaic::rt {
namespace {

class SideBySide : public InScratchFolder {
protected:
  SideBySide() {
    program.dataset->rows = 40;
    program.dataset->val_split = 0.2;
    program.training->steps = 60;
    program.training->eval_every = 1;
  }

  /// The log grows, and is sent to a listener, while earlier steps are being saved.
  void expectSameAsAlone(const TrainResult &alone) {
    const TrainResult busy = train(artifact, program,
                                   {.runDir = "busy",
                                    .stopAfter = {},
                                    .threads = 3,
                                    .quiet = true,
                                    .onMetrics = "cat >heard"});
    EXPECT_EQ(busy.fingerprint, alone.fingerprint);
    EXPECT_EQ(readFile("busy/metrics.jsonl"), readFile("alone/metrics.jsonl"));
    EXPECT_EQ(readFile("heard"), readFile("alone/metrics.jsonl"));
    EXPECT_GT(std::distance(fs::directory_iterator("busy/checkpoints"), {}), 1);
  }

  TrainResult trainAlone() {
    return train(artifact, program,
                 {.runDir = "alone", .stopAfter = {}, .threads = 1, .quiet = true});
  }

  Artifact artifact = Artifact::load(artifactFile());
  schema::ProgramT program = *artifact.manifest().program;
};

TEST_F(SideBySide, TrainingListeningAndSavingEveryStep) {
  const TrainResult alone = trainAlone();
  program.training->checkpoint_every = 1;
  expectSameAsAlone(alone);
}

TEST_F(SideBySide, TrainingListeningAndSavingTheLowestLosses) { expectSameAsAlone(trainAlone()); }

TEST_F(SideBySide, WorkersReadEachQueuedBatchAndReturnItsResults) {
  constexpr int kRows = 5001;
  std::vector<float> inputs;
  std::vector<double> expected;
  for (int row = 0; row < kRows; ++row) {
    inputs.insert(inputs.end(), {static_cast<float>(row), 1});
    expected.push_back(2 * row + 4);
  }
  put("x.npy", npy("<f4", fmt::format("({}, 2)", kRows), bytesOf(inputs)));
  Model(artifact, line(2, 3, 1), 0, /*threads=*/2).inferFile("x.npy", "y.npy", {});
  EXPECT_EQ(valuesOf(readArray("y.npy")), expected);
}

} // namespace
} // namespace voltaic::rt
