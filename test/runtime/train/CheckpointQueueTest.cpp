#include "runtime/train/CheckpointQueue.h"
#include "test/runtime/Fixture.h"

#include <future>
#include <latch>

namespace voltaic::rt {
namespace {

using namespace std::chrono_literals;

/// Only its index has the size, which is all that the queue looks at.
Snapshot snapshotOf(int64_t step, int64_t keptStep, int64_t bytes = 4) {
  Snapshot snapshot;
  snapshot.index.loop = std::make_unique<schema::LoopStateT>();
  snapshot.index.loop->step = step;
  snapshot.index.loop->kept_step = keptStep;
  snapshot.index.tensors.push_back(std::make_unique<schema::StoredTensorT>());
  snapshot.index.tensors[0]->shape = {bytes / 4};
  return snapshot;
}

/// The write of step 1 lasts until the test ends it.
class SlowDisk : public testing::Test {
protected:
  void beginFirst(int64_t bytes = 4) {
    queue.push(snapshotOf(1, 1, bytes));
    begun.wait();
  }
  void add(int64_t step, int64_t keptStep) {
    Snapshot snapshot = snapshotOf(step, keptStep);
    queue.makeRoom(snapshot.index);
    queue.push(std::move(snapshot));
  }

  std::latch begun{1};
  std::promise<void> firstWrite;
  std::vector<int64_t> written;
  CheckpointQueue queue{[this](Snapshot snapshot) {
    if (snapshot.index.loop->step == 1) {
      begun.count_down();
      firstEnds.get();
    }
    written.push_back(snapshot.index.loop->step);
  }};

private:
  std::future<void> firstEnds = firstWrite.get_future();
};

TEST_F(SlowDisk, WritesOnlyWhatWouldBeKept) {
  beginFirst();
  for (int64_t step = 2; step <= 20; ++step)
    add(step, std::min<int64_t>(step, 7));
  firstWrite.set_value();
  queue.finish();
  EXPECT_THAT(written, ElementsAre(1, 7, 18, 19, 20));
}

TEST_F(SlowDisk, HoldsOneLargeSnapshotAtATime) {
  beginFirst(CheckpointQueue::kMaxBytes);
  auto second = std::async(std::launch::async, [&] { add(2, 1); });
  EXPECT_EQ(second.wait_for(50ms), std::future_status::timeout);
  firstWrite.set_value();
  second.get();
  queue.finish();
  queue.makeRoom(snapshotOf(3, 1, 2 * CheckpointQueue::kMaxBytes).index);
  EXPECT_THAT(written, ElementsAre(1, 2));
}

TEST_F(SlowDisk, WritesNothingAfterAFailureAndGivesItsCause) {
  beginFirst();
  add(2, 1);
  EXPECT_FALSE(queue.hasFailed());
  firstWrite.set_exception(std::make_exception_ptr(Error("the disk is full")));
  EXPECT_FAILS(queue.finish(), "the disk is full");
  EXPECT_TRUE(queue.hasFailed());
  EXPECT_FAILS(add(3, 1), "the disk is full");
  EXPECT_THAT(written, ElementsAre());
}

} // namespace
} // namespace voltaic::rt
