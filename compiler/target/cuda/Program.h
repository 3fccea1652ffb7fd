// The GPU's form of a fused module: each group as a loop nest over dense memory.
#pragma once

#include "compiler/schedule/AccessPattern.h"

#include <deque>

namespace voltaic::cuda {

using schedule::AccessPattern;
using schedule::ComputedAxis;
using vt::GroupKind;

/// Every buffer starts on a cache line.
inline constexpr int64_t kLineBytes = 128;

struct Buffer {
  schema::GpuSpace space;
  vt::DType type;
  int64_t elements;
  uint32_t port = 0;
  /// The offset in bytes within its space or, with `isShared`, among its kernel's tiles.
  int64_t offset = 0;
  /// Whether this is a block's tile in shared memory, and whether only that of one strip.
  bool isShared = false;
  bool isInStrip = false;
  /// The number of loops that enclose its whole live range.
  size_t depth = 0;

  int64_t elementBytes() const { return schema::sizeOf(type); }
  int64_t bytes() const { return elements * elementBytes(); }
};

/// The part of a buffer that a launch may touch. Its distances are in elements.
struct View {
  Buffer *buffer = nullptr;
  int64_t start = 0;
  int64_t elements = 0;
  /// What an iteration of each enclosing loop adds to `start`. Missing ones add nothing.
  llvm::SmallVector<int64_t, 2> iterationStrides;

  int64_t offset() const { return buffer->offset + start * buffer->elementBytes(); }
  int64_t bytes() const { return elements * buffer->elementBytes(); }
  bool operator==(const View &) const = default;
};

/// How a tensor in blocks is stored. Its buffer counts in floats.
struct BlockLayout {
  int64_t lines = 1;
  int64_t terms = 1;
  bool isNarrow;
  /// The loops along the terms, the outermost first. Their strides count terms, and those of the
  /// other loops count lines.
  llvm::SmallVector<int64_t, 2> termLoops = {};
  /// The numbers of the cuts into pieces that the kernel has to follow, as the view does not move.
  llvm::SmallVector<size_t, 2> pieces = {};

  int64_t chains() const { return llvm::divideCeilSigned(terms, vt::kChainLength); }
  /// A block has a byte for each term of a whole chain, and a scale.
  int64_t floats() const { return lines * chains() * (vt::kChainLength / 4 + 1); }
};

struct Operand : schedule::Addressing {
  using Addressing::Addressing;

  View view;
  /// A bit for each loop on which the computed axes depend.
  uint64_t computedLoops = 0;
  /// Those of them along which the operand can be read in aligned vectors all the same.
  uint64_t alignedLoops = 0;

  /// Whether this is a flag, which threads only ever set to true.
  bool isFlag = false;
  std::optional<BlockLayout> blocks;

  vt::DType type() const { return view.buffer->type; }
  bool computesWith(int64_t loop) const { return (computedLoops >> loop & 1) != 0; }
  bool runsAlong(int64_t loop) const { return strides[loop] != 0 || computesWith(loop); }
};

/// Some loops of a nest, collapsed into one in row-major order.
struct Axis {
  llvm::SmallVector<int64_t, 4> loops;
  llvm::SmallVector<int64_t, 4> sizes;
  /// For each loop, a number that divides its size in every tile. It is less than the size if some
  /// tiles are short.
  llvm::SmallVector<int64_t, 4> grains;

  int64_t size() const { return mlir::ShapedType::getNumElements(sizes); }
  /// The length of the runs of points, along the loops from `first` on, that no short tile ends in.
  int64_t grainFrom(size_t first) const;
  /// The stride of `operand` from one point to the next, if that is the same for all points.
  std::optional<int64_t> uniformStride(const Operand &operand) const;
};

/// Says that a loop of a nest runs over only a part of its group's loop, which begins at a
/// variable.
struct Cut {
  /// The part is that of one launch, of one block, or of one strip within a block. Strips are
  /// the tiles of a serial region inside a kernel.
  enum Level { Piece, Block, Strip };

  Level level;
  int64_t loop;
  /// Tells the variables of one level apart.
  size_t number;
  /// The size of the loop before this cut, and the `Axis::grains` entry after it.
  int64_t whole;
  int64_t grain;

  /// The variables that hold where the part begins, and how long it is if that varies.
  static std::string originOf(Level level, size_t number);
  static std::string extentOf(Level level, size_t number);
};

/// Where a sum keeps the chain that one piece of its terms leaves unfinished for the next.
struct OpenChain {
  Operand sums;
  /// Whether a piece comes before this one, and whether one comes after it.
  bool isResumed;
  bool staysOpen;
};

/// The loop nest of one group, or of one half of a group that split-K has divided.
struct Nest {
  GroupKind kind;
  mlir::Location location;
  /// The parallel loops, then the summed ones.
  llvm::SmallVector<int64_t, 8> sizes = {};
  int64_t parallelLoops = 0;
  /// The position of the group's first loop, after those that were prepended.
  int64_t firstLoop = 0;
  std::vector<Operand> terms = {}, inputs = {}, results = {};
  /// The count of live rows or, for a part of a sum, its first term and the one past its last.
  std::vector<Operand> bounds = {};
  std::optional<vt::Part> part = {};
  std::optional<Operand> start = {};
  std::optional<OpenChain> openChain = {};
  llvm::SmallVector<Cut, 2> cuts = {};
  /// The origin of each cut into pieces, by its number.
  std::vector<Operand> origins = {};
  /// The serial region of its kernel that the nest is in, and the totals that it carries through
  /// it.
  const mlir::Operation *stripLoop = nullptr;
  std::optional<Operand> carry = {};
  /// Without a prologue, the one term is used as it is. Without an epilogue, the one result is the
  /// reduced value, or zero in a map.
  mlir::Region *prologue = nullptr, *epilogue = nullptr;
  /// In a scatter, the loop whose index the ids give.
  int64_t entryLoop = vt::kNoLoop;
  /// Whether this is the first half of split-K. Its first loop then numbers the chains.
  bool isSplitK = false;
  /// Whether this is the second half, which adds up in order the chains that the first has stored.
  bool addsChains = false;
  int64_t flops = 0;

  /// The loops in [`begin`, `end`) that are longer than 1 and that `keep` accepts.
  Axis axisOf(int64_t begin, int64_t end, llvm::function_ref<bool(int64_t)> keep = nullptr) const;
  Axis points() const { return axisOf(0, parallelLoops); }
  Axis summed() const { return axisOf(parallelLoops, std::ssize(sizes)); }
  bool multipliesInt8() const { return !terms.empty() && terms.front().blocks; }
  bool isOneChain() const { return addsChains || (part && part->isOneChain); }
  /// The most terms that a point can have, counting from the start of a chain that is resumed.
  int64_t maxTerms() const;
  bool boundsRunAlong(int64_t loop) const;
  void forEachOperand(llvm::function_ref<void(const Operand &, bool writes)> visit) const;
  /// Takes the bounds and the start of a part from the last inputs.
  void findPartOperands();
  /// Adds an outermost parallel loop, in which every operand has stride 0.
  void prependLoop(int64_t size);
  void cut(Cut::Level level, int64_t loop, size_t number, int64_t size, int64_t grain);
  /// The sizes of the loops before any cut at `level` or below.
  llvm::SmallVector<int64_t, 8> sizesAbove(Cut::Level level) const;
  /// The bytes of `operand` that one launch can reach, which for a gather are not all of its view.
  int64_t touchedBytes(const Operand &operand) const;
  /// Removes the epilogue, so that the nest stores each reduced value in `sums`.
  void storeSums(Buffer *sums);
};

/// A task is one kernel, whose nests run in order in each block, or else a loop around `body`.
struct Task {
  std::vector<Nest> nests;
  /// The loops of a parallel region, of which each block takes a tile.
  vt::Shape sizes = {}, tile = {};
  /// The shared memory that the tiles of its inner tensors take.
  int64_t tileBytes = 0;
  /// The size of the loop that a band narrows or that is cut into strips, and a strip's size; or
  /// else 0.
  int64_t columns = 0, columnsInStrip = 0;
  vt::BandAttr band = {};
  std::vector<Operand> guards = {};
  /// Whether the first block takes the last part of the work.
  bool isReversed = false;

  int64_t iterations = 0;
  std::vector<Task> body = {};
  /// Why there is a loop, in the words of `voltaic explain`.
  std::string_view reason = {};

  bool isLoop() const { return iterations != 0; }
  bool isFused() const { return nests.size() > 1 || !sizes.empty(); }
  /// The number of tiles of a fused kernel.
  int64_t blocks() const;
  /// The expression for the part of the work that a block takes, out of `count`.
  std::string blockIndex(int64_t count) const;
  /// The nest that does the most work.
  const Nest &main() const;
  /// The bytes of `view` that the nests can reach together.
  int64_t touchedBytes(const View &view) const;
  void forEachOperand(llvm::function_ref<void(const Operand &, bool writes)> visit) const;
};

/// A program points into the module that it was made from.
struct Program {
  Program() = default;
  Program(const Program &) = delete;

  std::deque<Buffer> buffers;
  std::vector<std::vector<Task>> entries;
  std::vector<char> constants;
  int64_t stateBytes = 0;
  /// The size of the arena that each entry needs.
  std::vector<int64_t> arenaBytes;

  Buffer *addTemporary(vt::DType type, int64_t elements, size_t depth) {
    return &buffers.emplace_back(Buffer{
        .space = schema::GpuSpace::Arena, .type = type, .elements = elements, .depth = depth});
  }
};

/// Returns an operand for a whole dense buffer, whose axes are the loops of `axis`.
Operand denseOperand(Buffer *buffer, const Axis &axis, size_t loops);

} // namespace voltaic::cuda
