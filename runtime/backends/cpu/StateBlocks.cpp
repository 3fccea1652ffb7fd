// Copies a large tensor between the state's packed layout and row-major blocks.
#include "runtime/backends/cpu/CpuDevice.h"

namespace voltaic::rt {
namespace {

using Element = uint32_t;
constexpr int64_t kElementsInBlock = int64_t{1} << 17;

/// A tensor's place in the state, seen as outer axes, the axis cut into panels, and inner axes.
class PlacedTensor {
public:
  /// Returns nothing if the tensor is small, or its layout or element size is not handled here. Its
  /// entries then copy it whole.
  static std::optional<PlacedTensor> find(const Artifact &artifact, std::byte *state,
                                          size_t position) {
    const auto &layouts = artifact.variant().state_layouts;
    const schema::StateTensorT &tensor = *artifact.manifest().state[position];
    if (layouts.empty() || schema::sizeOf(tensor.type) != sizeof(Element) ||
        elementCount(tensor.shape) <= kElementsInBlock)
      return std::nullopt;
    return PlacedTensor(state, tensor.shape, *layouts[position]);
  }

  /// Calls `copy(stored, dense)` for each element, and `before` and `after` for each block.
  template <typename Copy>
  void walk(const auto &before, Copy copy, const auto &after) const {
    std::vector<Element> buffer(kElementsInBlock);
    for (int64_t first = 0; first < count; first += kElementsInBlock) {
      const std::span block(buffer.data(), std::min(kElementsInBlock, count - first));
      before(std::as_writable_bytes(block));
      for (int64_t done = 0; done < std::ssize(block);) {
        const Run run = runAt(first + done);
        const int64_t length = std::min(run.length, std::ssize(block) - done);
        for (int64_t index = 0; index < length; ++index)
          copy(run.start[index * run.step], block[done + index]);
        done += length;
      }
      after(std::as_writable_bytes(block));
    }
  }

private:
  PlacedTensor(std::byte *state, std::span<const int64_t> shape, const schema::StateLayoutT &layout)
      : elements(reinterpret_cast<Element *>(state + layout.offset)), count(elementCount(shape)),
        size(count), width(count), stride(layout.stride) {
    if (layout.axis < 0)
      return;
    size = shape[layout.axis];
    inner = elementCount(shape.subspan(layout.axis + 1));
    width = layout.width;
  }

  /// A stretch of consecutive row-major elements that are evenly spaced in the state.
  struct Run {
    Element *start;
    int64_t step, length;
  };

  Run runAt(int64_t element) const {
    const int64_t within = element % inner;
    const int64_t along = element / inner % size;
    const int64_t outer = element / inner / size;
    Element *start =
        elements + along / width * stride + (outer * inner + within) * width + along % width;
    if (inner > 1)
      return {start, width, inner - within};
    return {start, 1, std::min(width - along % width, size - along)};
  }

  Element *elements;
  int64_t count, size, inner = 1, width, stride;
};

void ignoreBlock(std::span<std::byte> /*block*/) {}

} // namespace

void CpuDevice::exportBlocks(size_t position, const BlockVisitor &take) {
  if (const auto placed = PlacedTensor::find(artifact(), state.data(), position))
    return placed->walk(ignoreBlock, [](Element stored, Element &dense) { dense = stored; }, take);
  Device::exportBlocks(position, take);
}

void CpuDevice::importBlocks(size_t position, const BlockVisitor &fill) {
  if (const auto placed = PlacedTensor::find(artifact(), state.data(), position))
    return placed->walk(fill, [](Element &stored, Element dense) { stored = dense; }, ignoreBlock);
  Device::importBlocks(position, fill);
}

} // namespace voltaic::rt
