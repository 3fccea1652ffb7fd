#include "runtime/c/Engine.h"

#include "runtime/abi/Entries.h"
#include "runtime/backends/cuda/GpuBackend.h"
#include "runtime/c/Refusal.h"
#include "runtime/data/Standardize.h"
#include "runtime/distributed/World.h"

#include <cstring>

namespace voltaic::api {

// A context is current for one thread only, and any thread may call.
Engine::Turn::Turn(Engine &engine) : lock(engine.mutex) {
  if (rt::cuda::GpuBackend *gpu = engine.executor.gpu())
    context.emplace(gpu->context().gpu());
}

Engine::Engine(const rt::Artifact &artifact, int threads, schema::Device device)
    : pool(threads), executor(artifact, pool, device), interface(artifact, executor.deviceName()) {
  const schema::EntryKey train{schema::EntryKind::Train};
  for (const auto &entry : artifact.manifest().entries)
    if (const auto key = schema::keyOf(*entry); key == train || key == train.distinctRows(key.rows))
      steps.emplace_back(artifact, key);
  std::ranges::sort(steps, {}, rt::batchCapacity);
  if (const int64_t rows = interface.info().short_batch; rows > 0)
    shortStep.emplace(artifact, train.shortBatch(rows));
}

Engine::~Engine() {
  try {
    if (executor.gpu())
      lastContext.emplace(executor.gpu()->context().gpu());
  } catch (const std::exception &) { // NOLINT(bugprone-empty-catch): the card has already failed.
  }
}

size_t Engine::stateBytes() const {
  return executor.gpu() ? artifact().manifest().gpu->state_bytes : artifact().variant().state_bytes;
}

template <typename Body>
void Engine::forEachPiece(Body body) {
  constexpr size_t kPiece = 256 << 10;
  const size_t bytes = stateBytes();
  pool.forEach(static_cast<int64_t>((bytes + kPiece - 1) / kPiece), [&](int64_t piece) {
    body(piece * kPiece, std::min(kPiece, bytes - piece * kPiece));
  });
}

rt::Executor &Engine::handOver(Shelf &shelf) {
  if (active) {
    Shelf copy = spare.data() ? std::exchange(spare, {}) : Shelf(stateBytes());
    if (rt::cuda::GpuBackend *gpu = executor.gpu()) {
      gpu->stream().download(copy.data(), gpu->spacesOf(0).state.begin, copy.size());
      gpu->stream().wait();
    } else {
      forEachPiece([&](size_t offset, size_t bytes) {
        std::memcpy(copy.data() + offset, executor.hostState() + offset, bytes);
      });
    }
    *active = std::move(copy);
  }
  active = &shelf;
  return executor;
}

rt::Executor &Engine::activate(Shelf &shelf) {
  if (active == &shelf)
    return executor;
  handOver(shelf);
  if (rt::cuda::GpuBackend *gpu = executor.gpu()) {
    gpu->stream().upload(gpu->spacesOf(0).state.begin, shelf.data(), shelf.size());
    gpu->stream().wait();
  } else {
    forEachPiece([&](size_t offset, size_t bytes) {
      std::memcpy(executor.hostState() + offset, shelf.data() + offset, bytes);
    });
  }
  spare = std::exchange(shelf, {});
  return executor;
}

void Engine::release(Shelf &shelf) {
  const std::lock_guard lock(mutex);
  if (active == &shelf)
    active = nullptr;
  else if (shelf.data())
    spare = std::move(shelf);
}

void Engine::requireTraining() const {
  if (steps.empty())
    refuse<VOLTAIC_UNSUPPORTED>("`{}` can only infer, because its script has no `train` for it",
                                program().model);
}

rt::Call &Engine::stepFor(int64_t rows) {
  rt::requireOneProcess(artifact(), steps.front().entry());
  if (rows == interface.info().short_batch)
    return *shortStep;
  return *std::ranges::lower_bound(steps, rows, {}, rt::batchCapacity);
}

void Engine::infer(schema::EntryKind kind, const Batch &batch, const schema::EncodingT &encoding,
                   int64_t seed, const voltaic_output_t *outputs, size_t count) {
  const voltaic_tensors_t &parts = interface.info().outputs;
  if (parts.count == 0)
    refuse<VOLTAIC_UNSUPPORTED>("`{}` was compiled without `infer`", program().model);
  rt::Rows rows = interface.rowsOf(batch);
  interface.checkOutputs(batch.rows, outputs, count);
  rt::standardize(rows, interface.inputFields(), encoding);

  const rt::Split split = wholeOf(std::move(rows));
  const rt::Feeder feeder(executor, {&split});
  size_t done = 0;
  rt::BatchEntry entry(feeder, {kind}, seed, [&](const rt::Call &call, int64_t live) {
    const auto &ports = call.entry().outputs;
    for (size_t port = 0, part = 0; port < ports.size(); ++port) {
      if (ports[port]->role != schema::Role::Prediction)
        continue;
      const size_t width = parts.items[part].length;
      const std::span to(static_cast<uint32_t *>(outputs[part++].data) + done * width,
                         live * width);
      std::memcpy(to.data(), call.output<uint32_t>(port).data(), to.size_bytes());
      rt::canonicalizeNans(ports[port]->type, to);
    }
    done += live;
  });
  requireCodeFor(entry, split);
  entry.run(split, {});
}

void requireCodeFor(rt::BatchEntry &entry, const rt::Split &split) {
  try {
    entry.prepare(split);
  } catch (const rt::cuda::GpuError &) {
    throw;
  } catch (const rt::Error &) {
    refuse("the model cannot pad a short batch, so it takes a multiple of {} rows, not {}",
           rt::batchCapacity(entry.fullCall()), split.size());
  }
}

} // namespace voltaic::api
