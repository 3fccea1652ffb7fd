#include "runtime/train/Train.h"
#include "runtime/formats/Checkpoint.h"
#include "runtime/profile/Benchmark.h"
#include "runtime/train/RunFolder.h"
#include "test/runtime/Fixture.h"

#include <unistd.h>

#include <csignal>
#include <sstream>

namespace voltaic::rt {
namespace {

class Training : public InScratchFolder {
protected:
  TrainResult fresh(const fs::path &folder, std::optional<int64_t> stopAfter = {}) {
    return train(artifact, program, {folder, false, stopAfter, 1, true}, start);
  }
  TrainResult resume(const fs::path &folder, std::optional<int64_t> stopAfter = {}) {
    return train(artifact, program, {folder, true, stopAfter, 2, true}, start);
  }

  void useTable(std::string_view text) {
    dataset.kind = schema::DatasetKind::Table;
    dataset.source = put("t.csv", text);
    dataset.shuffle = false;
  }

  static void expectSameRuns(const fs::path &left, const fs::path &right) {
    for (const char *file : {"weights.safetensors", "metrics.jsonl"})
      EXPECT_EQ(readFile(left / file), readFile(right / file)) << right / file;
  }

  /// Stops a run after each step in turn, and one run after all of them.
  void expectResumesMatch(const TrainResult &whole) {
    for (int64_t step = 0; step < whole.step; ++step) {
      const fs::path folder = "stop" + std::to_string(step);
      EXPECT_EQ(fresh(folder, step).outcome, Outcome::Paused);
      EXPECT_FALSE(fs::exists(folder / "weights.safetensors"));
      EXPECT_EQ(resume(folder).fingerprint, whole.fingerprint);
      expectSameRuns(whole.folder, folder);
      EXPECT_EQ(resume("every", step).step, step);
    }
    for (int repeat = 0; repeat < 2; ++repeat) {
      const TrainResult again = resume("every");
      EXPECT_EQ(again.outcome, whole.outcome);
      EXPECT_EQ(toText(again.metrics.at(0)), toText(whole.metrics.at(0)));
      expectSameRuns(whole.folder, "every");
    }
  }

  static std::vector<int64_t> loggedSteps(const fs::path &folder, const std::string &split) {
    std::istringstream log(readFile(folder / "metrics.jsonl"));
    std::vector<int64_t> steps;
    for (std::string text; std::getline(log, text);)
      if (text.find('"' + split + '"') != std::string::npos)
        steps.push_back(std::stoll(text.substr(text.find(':') + 1)));
    return steps;
  }

  static std::vector<std::string> checkpoints(const fs::path &folder) {
    std::vector<std::string> names;
    for (const auto &entry : fs::directory_iterator(folder / "checkpoints"))
      names.push_back(entry.path().filename());
    std::ranges::sort(names);
    return names;
  }

  Artifact artifact = Artifact::load(artifactFile());
  schema::ProgramT program = *artifact.manifest().program;
  schema::TrainingT &training = *program.training;
  schema::DatasetT &dataset = *program.dataset;
  Weights start;
};

/// Training pulls the bias towards 1, and so ever further from the validation rows' 0.
constexpr std::string_view kOverfitting = "0,0,1\n0,0,1\n0,0,1\n0,0,1\n0,0,0\n";

TEST_F(Training, LogsExactMeansOverAShortLastBatch) {
  useTable("0,0,2\n0,0,3\n0,0,5\n");
  dataset.test_source = put("test.csv", "0,0,4\n");
  training.steps = -1;
  training.epochs = 1;
  training.lr = 1e-30F;
  start = line(0, 0, 1);
  fresh("run");
  EXPECT_EQ(readFile("run/metrics.jsonl"),
            R"({"step": 2, "epoch": 1, "split": "train", "loss": 7.0, "lr": 1e-30})"
            "\n"
            R"({"step": 2, "epoch": 1, "split": "test", "loss": 9.0})"
            "\n");
}

TEST_F(Training, ResumesAfterAnyStep) { expectResumesMatch(fresh("whole")); }

TEST_F(Training, ResumesWithValidationAndAShortBatch) {
  dataset.rows = 7;
  dataset.val_split = 0.3;
  training.log_every = 4;
  expectResumesMatch(fresh("whole"));
}

TEST_F(Training, DependsOnTheSeedAndTheStatementButNotOnEvaluation) {
  dataset.val_split = 0.2;
  const std::string expected = fresh("plain").fingerprint;
  training.eval_every = 1;
  EXPECT_EQ(fresh("often").fingerprint, expected);
  const TrainResult second = train(artifact, program, {"plain", false, {}, 1, true}, {}, 1);
  EXPECT_EQ(second.folder, "plain/train-2");
  EXPECT_NE(second.fingerprint, expected);
  training.seed = 43;
  EXPECT_NE(fresh("other").fingerprint, expected);
}

TEST_F(Training, ReportsEachEpochUnlessTheyAreTinyAndMany) {
  training.steps = 8;
  fresh("few");
  EXPECT_THAT(loggedSteps("few", "train"), ElementsAre(3, 6, 8));
  dataset.rows = 2;
  training.steps = 5000;
  fresh("many");
  EXPECT_EQ(loggedSteps("many", "train").size(), 100U);
}

TEST_F(Training, NoEpochsOnlyInitialises) {
  dataset.val_split = 0.5;
  training.steps = -1;
  training.epochs = 0;
  start = line(1, 2, 3);
  EXPECT_EQ(fresh("run").outcome, Outcome::Finished);
  EXPECT_EQ(resume("run").weights, start);
  EXPECT_EQ(readWeights("run/weights.safetensors", artifact.manifest()), start);
  EXPECT_THAT(loggedSteps("run", "val"), ElementsAre(0));
  training.epochs = INT64_MAX;
  EXPECT_FAILS(fresh("long"), "a run has from 0 to 2147483647 steps");
}

TEST_F(Training, EarlyStoppingRestoresTheBestWeights) {
  useTable(kOverfitting);
  dataset.val_split = 0.2;
  training.steps = 1000;
  const Weights afterOneEpoch = fresh("first", 2).weights;
  training.patience = 3;
  const TrainResult whole = fresh("whole");
  EXPECT_EQ(whole.outcome, Outcome::StoppedEarly);
  EXPECT_EQ(whole.step, 8);
  EXPECT_EQ(whole.weights, afterOneEpoch);
  EXPECT_EQ(readWeights("whole/checkpoints/step-00000008.ckpt", artifact.manifest()),
            afterOneEpoch);
  expectResumesMatch(whole);

  training.steps = 6;
  const TrainResult ranOut = fresh("short");
  EXPECT_EQ(ranOut.outcome, Outcome::Finished);
  EXPECT_EQ(ranOut.weights, afterOneEpoch);
}

TEST_F(Training, EarlyStoppingWatchesTheTrainingLossWithoutValidation) {
  training.steps = 1000;
  training.patience = 2;
  training.min_delta = 100;
  const TrainResult whole = fresh("whole");
  EXPECT_EQ(whole.step, 9);
  expectResumesMatch(whole);
}

TEST_F(Training, KeepsTheNewestThreeCheckpointsAndTheBest) {
  useTable(kOverfitting);
  dataset.val_split = 0.2;
  training.checkpoint_every = 1;
  fresh("run");
  EXPECT_THAT(checkpoints("run"), ElementsAre("step-00000002.ckpt", "step-00000007.ckpt",
                                              "step-00000008.ckpt", "step-00000009.ckpt"));
  EXPECT_THAT(describeCheckpoint("run/checkpoints/step-00000007.ckpt", false),
              HasSubstr("model line at step 7 of 9"));
}

TEST_F(Training, ACheckpointIsTheSameInTheBackgroundAsOnStopping) {
  dataset.val_split = 0.2;
  training.log_every = 2;
  fresh("paused", 7);
  training.checkpoint_every = 1;
  fresh("whole");
  EXPECT_EQ(readFile("whole/checkpoints/step-00000007.ckpt"),
            readFile("paused/checkpoints/step-00000007.ckpt"));
}

TEST_F(Training, FallsBackFromADamagedCheckpoint) {
  training.checkpoint_every = 2;
  fresh("whole");
  std::mt19937 random(5);
  for (int trial = 0; trial < 8; ++trial) {
    const fs::path folder = "torn" + std::to_string(trial);
    fresh(folder, 7);
    const fs::path newest = folder / "checkpoints/step-00000007.ckpt";
    put(newest, damage(readFile(newest), random));
    put(folder / "checkpoints/step-00000008.ckpt.unfinished", "VTCK");
    File(folder / "metrics.jsonl", "a").write(R"({"step": 8, "ep)");
    EXPECT_THAT(stderrOf([&] { resume(folder); }),
                testing::ContainsRegex("00007.ckpt is damaged.*using step-00000006.ckpt"));
    expectSameRuns("whole", folder);
    EXPECT_THAT(checkpoints(folder), ElementsAre("step-00000006.ckpt", "step-00000007.ckpt.damaged",
                                                 "step-00000008.ckpt", "step-00000009.ckpt"));
  }
}

TEST_F(Training, RefusesToResumeWithoutAWholeCheckpoint) {
  fresh("run", 4);
  const fs::path only = "run/checkpoints/step-00000004.ckpt";
  const std::string bytes = readFile(only);
  const std::string log = readFile("run/metrics.jsonl");
  std::mt19937 random(6);
  for (int trial = 0; trial < 300; ++trial) {
    put(only, damage(bytes, random));
    EXPECT_FAILS(resume("run"), "no checkpoint is whole");
  }
  fs::remove(only);
  EXPECT_FAILS(resume("run"), "it has no checkpoint");
  EXPECT_EQ(readFile("run/metrics.jsonl"), log);
}

TEST_F(Training, StartsOverIfItDiedBeforeItsFirstCheckpoint) {
  fresh("whole");
  fresh("run", 0);
  fs::remove_all("run/checkpoints");
  put("run/metrics.jsonl", "stale\n");
  training.seed = 1;
  EXPECT_FAILS(resume("run"), "`seed` was 42 and is now 1");
  training.seed = 42;
  resume("run");
  expectSameRuns("whole", "run");
}

TEST_F(Training, SaysWhatChangedSinceTheCheckpoint) {
  useTable("1,2,3\n4,5,6\n");
  training.lr = 0.01F;
  fresh("run", 4);
  const std::string manifest = readFile("run/manifest.json");

  training.steps = 3;
  EXPECT_FAILS(resume("run"), "has reached step 4, but is now to end at step 3");
  training.lr = 0.02F;
  EXPECT_FAILS(resume("run"), "`lr` was 0.01 and is now 0.02");
  useTable("1,2,3\n4,5,7\n");
  EXPECT_FAILS(resume("run"), "the data has changed");
  start = line(1, 1, 1);
  EXPECT_FAILS(resume("run"), "the starting weights have changed");

  std::string bytes = readFile(artifactFile());
  bytes[bytes.find("linear", bytes.find("VTMF"))] = 'L';
  artifact = Artifact::fromBytes(bytes, "changed.so");
  program.settings[0]->value = "adam";
  EXPECT_FAILS(resume("run"), "the model, loss, optimizer or schedule has changed");
  EXPECT_FAILS(resume("run"), "`optimizer` was sgd and is now adam");
  EXPECT_EQ(readFile("run/manifest.json"), manifest);
}

TEST_F(Training, AFinishedRunCanBeMadeLonger) {
  fresh("whole");
  training.steps = 6;
  fresh("run");
  training.steps = 9;
  resume("run", 7);
  EXPECT_FALSE(fs::exists("run/weights.safetensors"));
  resume("run");
  expectSameRuns("whole", "run");
}

TEST_F(Training, NeverOverwritesOrSharesAFolder) {
  fresh("run", 1);
  EXPECT_FAILS(fresh("run"), "run already holds a run");
  put("site/manifest.json", "{}");
  EXPECT_FAILS(resume("site"), "it has no checkpoint");
  EXPECT_FAILS(fresh("site/manifest.json"), "cannot create the folder");
  const RunFolder held("run", true);
  EXPECT_FAILS(resume("run"), "another process is training in run");
}

TEST_F(Training, NumbersItsOwnFoldersAndResumesTheLatest) {
  EXPECT_THAT(stderrOf([&] { resume(""); }), HasSubstr("no run of line.vt to resume"));
  EXPECT_EQ(fresh("", 2).folder, ".voltaic/runs/line-002");
  program.source_name = "models/line-7.vt";
  EXPECT_EQ(fresh("").folder, ".voltaic/runs/line-7-001");
  program.source_name = "other/line.vt";
  EXPECT_THAT(stderrOf([&] { resume(""); }), HasSubstr("no run of other/line.vt to resume"));
  program.source_name = "./line.vt";
  EXPECT_EQ(resume("").folder, ".voltaic/runs/line-002");
  expectSameRuns(".voltaic/runs/line-001", ".voltaic/runs/line-002");
  EXPECT_EQ(readFile(".voltaic/runs/.gitignore"), "*\n");
}

TEST_F(Training, DivergenceLeavesTheStateOfTheStepBefore) {
  useTable("0,0,1\n0,0,1\n0,0,1\n0,0,1\n0,0,1\n0,0,1\n0,0,3e38\n0,0,3e38\n");
  training.log_every = 1;
  const Weights good = fresh("good", 3).weights;
  for (int64_t interval : {0, 2, 3}) {
    training.checkpoint_every = interval;
    const fs::path folder = "bad" + std::to_string(interval);
    EXPECT_FAILS(fresh(folder), "step 4 made `layers.0.bias` NaN or infinite");
    EXPECT_EQ(readWeights(folder / "checkpoints/step-00000003.ckpt", artifact.manifest()), good);
    EXPECT_EQ(readFile(folder / "metrics.jsonl"), readFile("good/metrics.jsonl"));
    EXPECT_THAT(readFile(folder / "manifest.json"), HasSubstr(R"("status": "failed")"));
  }
  useTable("0,0,1e30\n");
  EXPECT_FAILS(fresh("loss"), "step 1 made the loss NaN or infinite");
}

TEST_F(Training, ASignalSavesAndStops) {
  training.steps = INT32_MAX;
  for (int signal : {SIGINT, SIGTERM}) {
    const fs::path folder = "signal" + std::to_string(signal);
    const std::jthread sender([&](const std::stop_token &token) {
      while (!fs::exists(folder / "metrics.jsonl") && !token.stop_requested())
        std::this_thread::yield();
      kill(getpid(), signal);
    });
    const TrainResult stopped = fresh(folder);
    EXPECT_EQ(stopped.outcome, Outcome::Interrupted);
    EXPECT_EQ(resume(folder, stopped.step + 5).fingerprint,
              fresh(folder / "unbroken", stopped.step + 5).fingerprint);
  }
}

TEST_F(Training, TheBenchmarkTakesTheSameSteps) {
  StepBenchmark benchmark(artifact, program);
  EXPECT_EQ(benchmark.run(4).size() + benchmark.run(5).size(), 9U);
  EXPECT_EQ(benchmark.rowsDone(), 18);
  EXPECT_EQ(getWeights(benchmark.device()), fresh("run").weights);
}

} // namespace
} // namespace voltaic::rt
