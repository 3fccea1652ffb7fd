// What a memory budget leaves to the runtime's choice.
#pragma once

#include "runtime/exec/Artifact.h"
#include "runtime/support/Console.h"
#include "runtime/support/Processor.h"

#include <fmt/core.h>

namespace voltaic::rt {

/// Whether there are that many bytes beside the plan and the threads' scratch memory.
inline bool budgetHasRoom(const Artifact &artifact, int threads, uint64_t bytes = 0) {
  const schema::ProgramT *program = artifact.manifest().program.get();
  return !program || program->memory == 0 ||
         threads * artifact.variant().scratch_bytes + bytes <= artifact.variant().spare_bytes;
}

/// `wanted`, where 0 means the default, or else as many as have room, with a warning.
inline int threadsWithinBudget(const Artifact &artifact, int wanted) {
  if (wanted == 0)
    wanted = defaultThreadCount();
  int threads = wanted;
  while (threads > 1 && !budgetHasRoom(artifact, threads))
    --threads;
  if (threads < wanted)
    warn(fmt::format("the memory budget has room for {} of the {} threads", threads, wanted));
  return threads;
}

} // namespace voltaic::rt
