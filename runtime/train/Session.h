#pragma once

#include "runtime/train/Identity.h"
#include "runtime/train/Stepper.h"
#include "schema/checkpoint_generated.h"

namespace voltaic::rt {

/// A training run in memory: all that a checkpoint saves, and what it is computed from.
struct Session {
  /// The arguments must outlive it. `program` must train: see `requireTraining`.
  Session(const Artifact &artifact, const schema::ProgramT &program, const Weights &start,
          int trainIndex, int threads, schema::Device device);

  /// Goes to step 0.
  void restart();
  /// The stepper must have settled.
  void save(const std::filesystem::path &file);
  /// `index` is that of `file`, and has this session's identity.
  void restore(const std::filesystem::path &file, const schema::CheckpointT &index);

  const schema::ProgramT &program;
  const Weights &start;
  ThreadPool pool;
  /// Before the data, so that a lack of GPU is reported at once.
  Executor executor;
  Data data;
  Feeder feeder;
  Stepper stepper;
  Evaluator evaluator;
  Identity identity;

  /// Its step, key, means and watched loss are the stepper's, copied here when saving.
  schema::LoopStateT loop;
  /// Early stopping's.
  Weights bestWeights;
};

Identity identityOf(const schema::CheckpointT &index);

} // namespace voltaic::rt
