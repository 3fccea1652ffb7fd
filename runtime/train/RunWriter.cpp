#include "runtime/train/RunWriter.h"

#include "runtime/formats/Formats.h"
#include "runtime/support/Console.h"
#include "runtime/weights/Preprocessing.h"

#include <malloc.h>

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

void RunWriter::saveStart() {
  queue.beginWith([this, preprocessing = preprocessingToText(trainer.data.preprocessing)] {
    AtomicFile file(folder.startFile());
    // The first step is filling the arena meanwhile, so memory is given back along the way.
    constexpr size_t kBytesBetweenTrims = size_t{16} << 20;
    size_t freed = 0;
    writeSafetensors(file, trainer.start, preprocessing, [&](size_t index) {
      freed += std::exchange(trainer.start[index].bytes, {}).size();
      if (freed >= kBytesBetweenTrims) {
        malloc_trim(0);
        freed = 0;
      }
    });
    trainer.start.clear();
    malloc_trim(0);
    file.commit();
  });
  // A budget has no room for them beside the temporaries of a step.
  if (trainer.program.memory > 0)
    queue.finish();
}

void RunWriter::saveInBackground(bool askedFor) {
  const auto start = Clock::now();
  // A budget has room for one copy of the state at most.
  if (askedFor || trainer.program.memory > 0)
    queue.finish();
  Snapshot snapshot = describe();
  queue.makeRoom(snapshot.index);
  if (auto tensors = tensorBytes(snapshot.index) <= CheckpointQueue::kMaxBytes
                         ? trainer.copyTensors(snapshot.index)
                         : std::nullopt)
    snapshot.tensors = std::move(*tensors);
  else
    writeWithoutCopy(snapshot);
  queue.push(std::move(snapshot));
  savedAt = Clock::now();
  stalled += savedAt - start;
}

void RunWriter::saveAndWait(bool again) {
  const auto start = Clock::now();
  queue.finish();
  if (again || savedStep != trainer.stepper.state.step) {
    Snapshot snapshot = describe();
    writeWithoutCopy(snapshot);
    store(std::move(snapshot));
  }
  stalled += Clock::now() - start;
}

/// The operating system's cache holds the bytes until the file is committed, and can give that
/// memory up when it is needed.
void RunWriter::writeWithoutCopy(Snapshot &snapshot) {
  queue.finish();
  folder.requireInPlace();
  snapshot.file = std::make_unique<AtomicFile>(folder.checkpointFile(snapshot.index.loop->step));
  writeCheckpoint(*snapshot.file, snapshot.index, [this](size_t position, const ByteSink &sink) {
    trainer.streamTensorAt(position, sink);
  });
}

Snapshot RunWriter::describe() {
  trainer.loop.metrics_bytes = folder.logBytes();
  return {trainer.describe(), trainer.latestMetrics(), {}};
}

/// Each file is on the disk before the one that relies on it: log, checkpoint, manifest.
void RunWriter::store(Snapshot snapshot) {
  const schema::CheckpointT &index = snapshot.index;
  folder.syncLog();
  folder.requireInPlace();
  if (snapshot.file)
    snapshot.file->commit();
  else
    writeCheckpoint(folder.checkpointFile(index.loop->step), index,
                    [&](size_t position, const ByteSink &sink) {
                      sink(std::exchange(snapshot.tensors[position].bytes, {}));
                    });
  savedStep = index.loop->step;
  manifest.setMetrics(snapshot.metrics);
  manifest.setSkippedSteps(index.loop->skipped_steps);
  writeManifest("running", savedStep);
  folder.prune(index.loop->kept_step);
}

} // namespace voltaic::rt
