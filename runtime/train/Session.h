#pragma once

#include "runtime/train/Identity.h"
#include "runtime/train/Stepper.h"
#include "schema/checkpoint_generated.h"

namespace voltaic::rt {

/// A training run in memory: all that a checkpoint saves, and what it is computed from.
struct Session {
  /// The arguments must outlive it.
  Session(const Artifact &artifact, const schema::ProgramT &program, const Weights &start,
          int trainIndex, int threads);

  /// Goes to step 0.
  void restart();
  void save(const std::filesystem::path &file);
  /// `index` is that of `file`, and has this session's identity.
  void restore(const std::filesystem::path &file, const schema::CheckpointT &index);

  const schema::ProgramT &program;
  const Weights &start;
  Data data;
  ThreadPool pool;
  Executor executor;
  Stepper stepper;
  Evaluator evaluator;
  Identity identity;

  /// Its step, key and means are the stepper's, copied here when saving.
  schema::LoopStateT loop;
  /// Early stopping's.
  Weights bestWeights;
};

Identity identityOf(const schema::CheckpointT &index);

} // namespace voltaic::rt
