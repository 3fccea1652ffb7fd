#include "runtime/c/Engine.h"

#include "runtime/backends/Open.h"
#include "runtime/c/ApiError.h"
#include "runtime/data/Standardize.h"

#include <cstring>

namespace voltaic::api {

Engine::Engine(const rt::Artifact &artifact, int threads, schema::Device wanted)
    : device(rt::openDevice(artifact, threads, wanted)), signature(artifact, device->info().name) {
  if (const schema::EntryKey train{schema::EntryKind::Train}; artifact.has(train))
    steps.emplace(artifact, train, signature.info().short_batch);
}

std::unique_lock<std::mutex> Engine::lock() {
  std::unique_lock held(mutex);
  device->attachThread();
  return held;
}

rt::Device &Engine::handOver(rt::Buffer &hostCopy) {
  if (active) {
    rt::Buffer copy =
        spare.data() ? std::exchange(spare, {}) : rt::Buffer(device->info().stateBytes);
    device->copyStateTo(copy.data());
    *active = std::move(copy);
  }
  active = &hostCopy;
  return *device;
}

rt::Device &Engine::activate(rt::Buffer &hostCopy) {
  if (active != &hostCopy) {
    handOver(hostCopy).copyStateFrom(hostCopy.data());
    spare = std::exchange(hostCopy, {});
  }
  return *device;
}

void Engine::release(rt::Buffer &hostCopy) {
  const std::lock_guard held(mutex);
  if (active == &hostCopy)
    active = nullptr;
  else if (hostCopy.data())
    spare = std::move(hostCopy);
}

rt::StepCalls &Engine::requireTraining() {
  if (!steps)
    refuse<VOLTAIC_UNSUPPORTED>("`{}` can only infer, because its script has no `train` for it",
                                program().model);
  return *steps;
}

void Engine::infer(schema::EntryKind kind, const Batch &batch,
                   const schema::PreprocessingT &preprocessing, int64_t seed,
                   const voltaic_output_t *outputs, size_t count) {
  const voltaic_tensors_t &parts = signature.info().outputs;
  if (parts.count == 0)
    refuse<VOLTAIC_UNSUPPORTED>("`{}` was compiled without `infer`", program().model);
  rt::Rows rows = signature.rowsOf(batch);
  signature.checkOutputs(batch.rows, outputs, count);
  rt::standardize(rows, signature.inputFields(), preprocessing);

  const rt::Split split = rt::wholeOf(std::move(rows));
  const std::unique_ptr<rt::Feeder> feeder = device->feed({&split});
  size_t done = 0;
  rt::BatchEntry entry(*feeder, {kind}, seed, [&](const rt::Call &call, int64_t live) {
    size_t part = 0;
    for (const size_t port : rt::portsWith(call.entry().outputs, schema::Role::Prediction)) {
      const schema::DType type = call.entry().outputs[port]->type;
      const size_t rowBytes = parts.items[part].length * schema::sizeOf(type);
      const std::span to(static_cast<std::byte *>(outputs[part++].data) + done * rowBytes,
                         live * rowBytes);
      std::memcpy(to.data(), call.output(port).data(), to.size());
      rt::canonicalizeNans(type, to);
    }
    done += live;
  });
  requireCodeFor(entry, split);
  entry.run(split, {});
}

void requireCodeFor(rt::BatchEntry &entry, const rt::Split &split) {
  try {
    entry.prepare(split);
  } catch (const rt::DeviceError &) {
    throw;
  } catch (const rt::Error &) {
    refuse("the model cannot pad a short batch, so it takes a multiple of {} rows, not {}",
           rt::batchCapacity(entry.fullCall()), split.size());
  }
}

} // namespace voltaic::api
