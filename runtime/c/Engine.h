#pragma once

#include "runtime/backends/cuda/Resources.h"
#include "runtime/c/Interface.h"
#include "runtime/step/Stepper.h"

#include <mutex>

namespace voltaic::api {

/// A loaded model. All its states share one executor, and so one arena and one set of GPU graphs:
/// the tensors of the state used last are in there, and those of the others wait on the host.
class Engine {
public:
  /// Holds one state's tensors while they are not in the executor.
  using Shelf = rt::Buffer;

  /// While it lives, this thread alone uses the engine.
  class Turn {
  public:
    explicit Turn(Engine &engine);

  private:
    std::lock_guard<std::mutex> lock;
    std::optional<rt::cuda::Context> context;
  };

  Engine(const rt::Artifact &artifact, int threads, schema::Device device);
  ~Engine();

  const rt::Artifact &artifact() const { return executor.artifact(); }
  const schema::ProgramT &program() const { return *artifact().manifest().program; }

  /// The executor, with the tensors of the state that owns `shelf`.
  rt::Executor &activate(Shelf &shelf);
  /// Gives the executor's tensors, as they are, to a new state. Their owner keeps a copy.
  rt::Executor &handOver(Shelf &shelf);
  void release(Shelf &shelf);

  void requireTraining() const;
  /// The smallest step that holds so many rows. There are several only with `dedup true`, apart
  /// from one for the model's `short_batch`.
  rt::Call &stepFor(int64_t rows);
  /// Whether a step has that port.
  bool reads(schema::Role role) const { return !steps.empty() && steps.front().findInput(role); }

  /// Runs `infer` on the active state, or `predict`, which needs none.
  void infer(schema::EntryKind kind, const Batch &batch, const schema::EncodingT &encoding,
             int64_t seed, const voltaic_output_t *outputs, size_t count);

private:
  size_t stateBytes() const;
  /// Calls `body(offset, bytes)` for each piece of the state, on all threads.
  template <typename Body>
  void forEachPiece(Body body);

  std::mutex mutex;
  /// Keeps the card's context current while the members below are destroyed.
  std::optional<rt::cuda::Context> lastContext;
  rt::ThreadPool pool;
  rt::Executor executor;
  std::vector<rt::Call> steps;
  std::optional<rt::Call> shortStep;
  Shelf *active = nullptr;
  /// That of a freed state. A loop that copies at each step then maps no new pages.
  Shelf spare;

public:
  const Interface interface;
};

/// Throws if the entry takes no padding, and there is no code for the size of the split's last
/// batch.
void requireCodeFor(rt::BatchEntry &entry, const rt::Split &split);

} // namespace voltaic::api
