#include "runtime/train/CheckpointQueue.h"

#include "runtime/formats/Checkpoint.h"
#include "runtime/support/Error.h"
#include "runtime/train/RunFolder.h"

namespace voltaic::rt {

void CheckpointQueue::beginWith(std::function<void()> first) {
  const std::scoped_lock lock(mutex);
  startThread(std::move(first));
  ++heldCount;
}

void CheckpointQueue::makeRoom(const schema::CheckpointT &index) {
  const uint64_t bytes = tensorBytes(index);
  std::unique_lock lock(mutex);
  changed.wait(lock, [&] { return failure || heldCount == 0 || heldBytes + bytes <= kMaxBytes; });
  if (failure)
    std::rethrow_exception(failure);
}

void CheckpointQueue::push(Snapshot snapshot) {
  if (!writer.joinable())
    startThread();
  const std::scoped_lock lock(mutex);
  const uint64_t bytes = tensorBytes(snapshot.index);
  waiting.push_back(std::move(snapshot));
  ++heldCount;
  heldBytes += bytes;
  dropSuperseded();
  changed.notify_all();
}

void CheckpointQueue::finish() {
  std::unique_lock lock(mutex);
  changed.wait(lock, [&] { return failure || heldCount == 0; });
  if (failure)
    std::rethrow_exception(failure);
}

void CheckpointQueue::dropSuperseded() {
  if (waiting.size() <= RunFolder::kNewestKept)
    return;
  const auto older = waiting.end() - RunFolder::kNewestKept - 1;
  if (std::next(older)->index.loop->kept_step == older->index.loop->step)
    return;
  --heldCount;
  heldBytes -= tensorBytes(older->index);
  waiting.erase(older);
}

void CheckpointQueue::startThread(std::function<void()> first) {
  try {
    writer = std::jthread(
        [this, first = std::move(first)](const std::stop_token &stop) { serve(stop, first); });
  } catch (const std::system_error &error) {
    fail("cannot start a thread to write checkpoints: {}", error.what());
  }
}

void CheckpointQueue::serve(const std::stop_token &stop, const std::function<void()> &first) {
  std::unique_lock lock(mutex);
  if (first)
    perform(lock, first, 0);
  while (!failure && changed.wait(lock, stop, [&] { return !waiting.empty(); })) {
    Snapshot snapshot = std::move(waiting.front());
    waiting.pop_front();
    perform(lock, [&] { write(std::move(snapshot)); }, tensorBytes(snapshot.index));
  }
}

void CheckpointQueue::perform(std::unique_lock<std::mutex> &lock, const std::function<void()> &work,
                              uint64_t bytes) {
  lock.unlock();
  std::exception_ptr thrown;
  try {
    work();
  } catch (...) {
    thrown = std::current_exception();
  }
  lock.lock();
  failure = thrown;
  failed = failure != nullptr;
  --heldCount;
  heldBytes -= bytes;
  changed.notify_all();
}

} // namespace voltaic::rt
