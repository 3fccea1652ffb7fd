#include "runtime/exec/StateBlocks.h"

#include <algorithm>

namespace voltaic::rt {
namespace {

constexpr int64_t kWordsInBlock = int64_t{1} << 17;

/// A tensor where it lies in the state, as outer axes, the axis of the panels, and inner axes.
class PlacedTensor {
public:
  /// Nothing where the tensor is better, or only, copied whole by its entry.
  static std::optional<PlacedTensor> find(Executor &executor, size_t position) {
    const auto &layouts = executor.artifact().variant().state_layouts;
    const std::span shape = executor.artifact().manifest().state[position]->shape;
    if (!executor.hostState() || layouts.empty() || elementCount(shape) <= kWordsInBlock)
      return std::nullopt;
    return PlacedTensor(executor.hostState(), shape, *layouts[position]);
  }

  /// Calls `copy(stored, dense)` for each element, and `before` and `after` for each block.
  template <typename Copy>
  void walk(const BlockVisitor &before, Copy copy, const BlockVisitor &after) const {
    std::vector<uint32_t> buffer(kWordsInBlock);
    for (int64_t first = 0; first < count; first += kWordsInBlock) {
      const std::span block(buffer.data(), std::min(kWordsInBlock, count - first));
      before(block);
      for (int64_t done = 0; done < std::ssize(block);) {
        const Run run = runAt(first + done);
        const int64_t length = std::min(run.length, std::ssize(block) - done);
        for (int64_t index = 0; index < length; ++index)
          copy(run.start[index * run.step], block[done + index]);
        done += length;
      }
      after(block);
    }
  }

private:
  PlacedTensor(std::byte *state, std::span<const int64_t> shape, const schema::StateLayoutT &layout)
      : words(reinterpret_cast<uint32_t *>(state + layout.offset)), count(elementCount(shape)),
        size(count), width(count), stride(layout.stride) {
    if (layout.axis < 0)
      return;
    size = shape[layout.axis];
    inner = elementCount(shape.subspan(layout.axis + 1));
    width = layout.width;
  }

  /// Successive elements that lie evenly spaced.
  struct Run {
    uint32_t *start;
    int64_t step, length;
  };

  Run runAt(int64_t element) const {
    const int64_t within = element % inner;
    const int64_t along = element / inner % size;
    const int64_t outer = element / inner / size;
    uint32_t *start =
        words + along / width * stride + (outer * inner + within) * width + along % width;
    if (inner > 1)
      return {start, width, inner - within};
    return {start, 1, std::min(width - along % width, size - along)};
  }

  uint32_t *words;
  int64_t count, size, inner = 1, width, stride;
};

void ignoreBlock(std::span<uint32_t> /*block*/) {}

} // namespace

void exportBlocks(Executor &executor, size_t position, const BlockVisitor &take) {
  if (const auto placed = PlacedTensor::find(executor, position))
    return placed->walk(
        ignoreBlock, [](uint32_t stored, uint32_t &dense) { dense = stored; }, take);
  const schema::StateTensorT &tensor = *executor.artifact().manifest().state[position];
  std::vector<uint32_t> whole(elementCount(tensor.shape));
  executor.exportState(tensor, whole.data());
  take(whole);
}

void importBlocks(Executor &executor, size_t position, const BlockVisitor &fill) {
  if (const auto placed = PlacedTensor::find(executor, position))
    return placed->walk(
        fill, [](uint32_t &stored, uint32_t dense) { stored = dense; }, ignoreBlock);
  const schema::StateTensorT &tensor = *executor.artifact().manifest().state[position];
  std::vector<uint32_t> whole(elementCount(tensor.shape));
  fill(whole);
  executor.importState(tensor, whole.data());
}

} // namespace voltaic::rt
