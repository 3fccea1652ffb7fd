#include "runtime/train/RunWriter.h"

#include "runtime/support/Console.h"

namespace voltaic::rt {

void RunWriter::salvageCheckpoints(const std::exception &cause) {
  try {
    queue.finish();
  } catch (const std::exception &error) {
    if (std::string_view(error.what()) != cause.what())
      warn(error.what());
  }
}

void RunWriter::recordFailure(std::string_view message) {
  try {
    writeManifest("failed", std::max<int64_t>(savedStep, 0), {}, message);
  } catch (const Error &error) {
    // A full disk fails this too, and must not hide the first cause.
    if (error.what() != message)
      warn(error.what());
  }
}

void RunWriter::writeManifest(std::string_view status, int64_t step, std::string_view fingerprint,
                              std::string_view error) {
  folder.requireInPlace();
  manifest.write(status, step, fingerprint, error);
}

void RunWriter::saveInBackground(bool askedFor) {
  const auto start = Clock::now();
  // A budget has room for one copy of the state at most.
  if (askedFor || trainer.program.memory > 0)
    queue.finish();
  schema::CheckpointT index = describe();
  queue.makeRoom(index);
  if (std::optional<std::vector<Tensor>> tensors = trainer.copyTensors(index))
    queue.push({std::move(index), trainer.latestMetrics(), std::move(*tensors)});
  else
    saveWithoutCopy();
  savedAt = Clock::now();
  stalled += savedAt - start;
}

void RunWriter::saveAndWait(bool again) {
  const auto start = Clock::now();
  queue.finish();
  if (again || savedStep != trainer.stepper.state.step)
    saveWithoutCopy();
  stalled += Clock::now() - start;
}

void RunWriter::saveWithoutCopy() {
  queue.finish();
  store(describe(), trainer.latestMetrics(),
        [this](size_t position, const ByteSink &sink) { trainer.streamTensorAt(position, sink); });
}

schema::CheckpointT RunWriter::describe() {
  trainer.loop.metrics_bytes = folder.logBytes();
  return trainer.describe();
}

/// This runs on the queue's thread.
void RunWriter::store(Snapshot snapshot) {
  store(snapshot.index, snapshot.metrics, [&](size_t position, const ByteSink &sink) {
    sink(std::exchange(snapshot.tensors[position].bytes, {}));
  });
}

/// Each file is on the disk before the one that relies on it: log, checkpoint, manifest.
void RunWriter::store(const schema::CheckpointT &index, const std::vector<SplitMetrics> &metrics,
                      const TensorWriter &writeTensor) {
  folder.syncLog();
  folder.requireInPlace();
  writeCheckpoint(folder.checkpointFile(index.loop->step), index, writeTensor);
  savedStep = index.loop->step;
  manifest.setMetrics(metrics);
  manifest.setSkippedSteps(index.loop->skipped_steps);
  writeManifest("running", savedStep);
  folder.prune(index.loop->kept_step);
}

} // namespace voltaic::rt
