#include "compiler/target/cpu/BlockWriter.h"

#include "compiler/target/cpu/ByteProducts.h"
#include "compiler/target/cpu/Prefetcher.h"

#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

#include <bit>

using namespace mlir;

namespace voltaic::cpu {
namespace {

using schedule::BlockFormat;

/// Terms this far apart are a pair, whose bytes are neighbours.
constexpr int64_t kPairDistance = BlockFormat::kRunLength / 2;
constexpr int32_t kInfinityBits = 0x7f800000;
/// This is 128 in each byte.
constexpr auto kByteOffsets = std::bit_cast<int32_t>(0x80808080U);

class BlockWriter {
public:
  BlockWriter(Kernel &kernel, size_t position, ArrayRef<Pointer> places)
      : b(kernel.b), target(kernel.target), operand(kernel.nest.operands[position]),
        format(operand.format), places(places),
        floats(VectorType::get(target.lanes, b.getF32Type())), words(floats.clone(b.getI32Type())),
        isNarrow(vt::blocksOf(kernel.group.getAccesses()[position].tensor).getNarrow()),
        prefetches(kernel.tiling.prefetches) {}

  void emit(const RotatedBlocks &blocks) {
    Value peak = arith::BitcastOp::create(b, floats, blocks.peak);
    Value isTiny = arith::CmpFOp::create(b, arith::CmpFPredicate::OLT, peak, number(0x1p-100F));
    Value isFinite =
        arith::CmpIOp::create(b, arith::CmpIPredicate::slt, blocks.peak, integer(kInfinityBits));
    auto quotient = [&](Value dividend, Value divisor) {
      return b.select(isTiny, number(0), arith::DivFOp::create(b, dividend, divisor));
    };
    Value factor = quotient(number(127), peak);
    storeWord(b.select(isFinite, quotient(peak, number(508)),
                       number(std::numeric_limits<float>::quiet_NaN())),
              BlockFormat::kScale);

    const bool hasStart = isNarrow && offsetsWideFactor(target);
    Value excess =
        b.loop(b.index(0), blocks.runs, 1, {b.zero(words)}, [&](Value run, Values sum) {
           Pointer terms = b.advance(blocks.first, b.mul(run, blocks.runStride));
           Values packed;
           for (int64_t word : llvm::seq(BlockFormat::kWordsInRun)) {
             packed.push_back(pack(terms, 2 * word, factor));
             if (hasStart)
               sum[0] = addByteProducts(b, target, sum[0], integer(kByteOffsets), packed.back());
           }
           storeRun(packed, run);
           prefetchNextRun(run);
           return sum;
         }).front();
    if (hasStart)
      storeWord(b.sub(b.zero(words), excess), format.start());
  }

private:
  Value number(float value) { return b.constant(floats, b.getF32FloatAttr(value)); }
  Value integer(int32_t value) { return b.constant(words, b.getI32IntegerAttr(value)); }

  /// Makes a word of the pairs that begin at terms `first` and `first + 1`.
  ///
  /// Added to an even number near `kRounder`, a float rounds to the nearest even integer, which
  /// then is in the low bits. That number can already hold the byte above, so floating-point
  /// arithmetic joins the two bytes of a pair exactly. Unlike a conversion, it is also defined for
  /// a NaN.
  Value pack(Pointer terms, int64_t first, Value factor) {
    constexpr float kRounder = 0x1.8p23F;
    auto scaled = [&](int64_t term) -> Value {
      return arith::MulFOp::create(b, b.load(floats, b.advance(terms, term * target.lanes)),
                                   factor);
    };
    auto pairAt = [&](int64_t term) -> Value {
      Value upper = arith::AddFOp::create(b, scaled(term + kPairDistance), number(kRounder));
      Value shifted = math::FmaOp::create(b, upper, number(256), number(-255 * kRounder));
      return arith::BitcastOp::create(b, words, arith::AddFOp::create(b, scaled(term), shifted));
    };
    Value lower = pairAt(first);
    Value word = b.add(lower, arith::ShLIOp::create(b, pairAt(first + 1), integer(16)));
    // With 128 added to each byte, none borrows from the next.
    word = b.add(word,
                 integer(static_cast<int32_t>(kByteOffsets - std::bit_cast<uint32_t>(kRounder))));
    if (isNarrow || !offsetsWideFactor(target))
      return arith::XOrIOp::create(b, word, integer(kByteOffsets));
    return word;
  }

  /// The next panel, or the next vector of lines, follows this one in memory.
  void prefetchNextRun(Value run) {
    if (!prefetches)
      return;
    const int64_t lines = std::max(format.wordStride, target.lanes);
    const int64_t inRun = lines * BlockFormat::kWordsInRun;
    Pointer next = b.advance(places.front(), b.mul(run, inRun));
    for (int64_t word = 0; word < inRun; word += schedule::kCacheLineBytes / next.elementBytes)
      prefetchFor(b, operand, b.advance(next, format.size * lines / format.wordStride + word));
  }

  void storeWord(Value lanes, int64_t offset) {
    if (places.size() == 1)
      return b.store(lanes, b.advance(places.front(), offset));
    for (int64_t lane : llvm::reverse(llvm::seq(target.lanes)))
      b.store(vector::ExtractOp::create(b, lanes, lane), b.advance(places[lane], offset));
  }

  void storeRun(Values packed, Value run) {
    Value distance = b.mul(run, BlockFormat::kWordsInRun * format.wordStride);
    auto placeOf = [&](int64_t lane, int64_t word) {
      return b.advance(b.advance(places[lane], distance), format.word(word));
    };
    if (places.size() == 1) {
      for (int64_t word : llvm::seq(BlockFormat::kWordsInRun))
        b.store(packed[word], placeOf(0, word));
    } else if (format.wordStride == 1) {
      transposeQuads(b, packed);
      for (int64_t lane : llvm::reverse(llvm::seq(target.lanes))) {
        Value whole = packed[lane % kQuad];
        const int64_t first = lane - lane % kQuad;
        b.store(vector::ShuffleOp::create(b, whole, whole,
                                          llvm::to_vector(llvm::seq(first, first + kQuad))),
                placeOf(lane, 0));
      }
    } else {
      for (int64_t lane : llvm::reverse(llvm::seq(target.lanes)))
        for (int64_t word : llvm::seq(BlockFormat::kWordsInRun))
          b.store(vector::ExtractOp::create(b, packed[word], lane), placeOf(lane, word));
    }
  }

  CodeBuilder &b;
  const schedule::Target &target;
  const Operand &operand;
  const BlockFormat &format;
  ArrayRef<Pointer> places;
  VectorType floats;
  VectorType words;
  bool isNarrow;
  bool prefetches;
};

} // namespace

void transposeQuads(CodeBuilder &b, MutableArrayRef<Value> quad) {
  const int64_t lanes = cast<VectorType>(quad.front().getType()).getNumElements();
  // The pattern numbers the lanes of a group in `first`, and then those in `second`.
  auto shuffle = [&](Value first, Value second, std::array<int64_t, kQuad> pattern) -> Value {
    auto mask = llvm::map_to_vector(llvm::seq(lanes), [&](int64_t lane) {
      const int64_t source = pattern[lane % kQuad];
      return source / kQuad * lanes + lane - lane % kQuad + source % kQuad;
    });
    return vector::ShuffleOp::create(b, first, second, mask);
  };
  // With pairs moved first, LLVM would make horizontal additions of a rotation, and those are slow.
  for (int64_t half : {0, 2}) {
    Value lower = shuffle(quad[half], quad[half + 1], {0, 4, 1, 5});
    quad[half + 1] = shuffle(quad[half], quad[half + 1], {2, 6, 3, 7});
    quad[half] = lower;
  }
  const Values mixed(quad);
  for (int64_t term : llvm::seq(kQuad)) {
    const int64_t pair = term % 2 * 2;
    quad[term] =
        shuffle(mixed[term / 2], mixed[2 + term / 2], {pair, pair + 1, pair + 4, pair + 5});
  }
}

Value rotateRun(CodeBuilder &b, function_ref<Values(int64_t)> loadQuad, Value peak, bool isNarrow,
                Pointer rotated) {
  // A negation is only noted, and changes which of a sum and a difference is taken. That can at
  // most change the sign of a zero. Since the first term is not negated, none is left at the end.
  std::array<bool, BlockFormat::kRunLength> isNegated{};
  for (size_t term : {3, 7, 11, 12, 13, 14})
    isNegated[term] = true;
  Values terms;
  auto butterfly = [&](int64_t first, int64_t second) {
    Value x = terms[first], y = terms[second];
    if (isNegated[first])
      std::swap(x, y);
    Value sum = arith::AddFOp::create(b, x, y);
    Value difference = arith::SubFOp::create(b, x, y);
    const bool areAlike = isNegated[first] == isNegated[second];
    terms[first] = areAlike ? sum : difference;
    terms[second] = areAlike ? difference : sum;
    std::tie(isNegated[first], isNegated[second]) =
        std::pair(isNegated[first] && areAlike, isNegated[first] && !areAlike);
  };
  // Terms are loaded as late as may be, since AVX2 has only as many registers as a run has terms.
  for (int64_t first = 0; first < BlockFormat::kRunLength; first += kQuad) {
    terms.append(loadQuad(first));
    const auto end = std::ssize(terms);
    for (int64_t distance = 1; distance < kPairDistance && end % (2 * distance) == 0; distance *= 2)
      for (int64_t term : llvm::seq(end - std::max(kQuad, 2 * distance), end))
        if ((term & distance) == 0)
          butterfly(term, term + distance);
  }

  const int64_t lanes = cast<VectorType>(peak.getType()).getNumElements();
  auto raise = [&](Value magnitude) {
    peak = arith::MaxUIOp::create(b, peak, arith::BitcastOp::create(b, peak.getType(), magnitude));
  };
  for (int64_t term : llvm::seq(kPairDistance)) {
    butterfly(term, term + kPairDistance);
    for (int64_t done : {term, term + kPairDistance})
      b.store(terms[done], b.advance(rotated, done * lanes));
    Value first = math::AbsFOp::create(b, terms[term]);
    Value second = math::AbsFOp::create(b, terms[term + kPairDistance]);
    if (isNarrow) {
      raise(arith::AddFOp::create(b, first, second));
    } else {
      raise(first);
      raise(second);
    }
  }
  return peak;
}

void writeBlocks(Kernel &kernel, size_t operand, const RotatedBlocks &blocks,
                 ArrayRef<Pointer> places) {
  BlockWriter(kernel, operand, places).emit(blocks);
}

} // namespace voltaic::cpu
