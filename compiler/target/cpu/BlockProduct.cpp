// The innermost loop of an int8 product, which multiplies one block of each line of a microtile.
#include "compiler/schedule/Storage.h"
#include "compiler/target/cpu/ByteProducts.h"
#include "compiler/target/cpu/ChainSum.h"

#include <mlir/Dialect/Vector/IR/VectorOps.h>

using namespace mlir;

namespace voltaic::cpu {
namespace {

using schedule::BlockFormat;

class BlockProduct {
public:
  BlockProduct(Kernel &kernel, const Microtile &micro)
      : kernel(kernel), b(kernel.b), tiling(kernel.tiling), micro(micro),
        words(VectorType::get(kernel.target.lanes, b.getI32Type())),
        floats(words.clone(b.getF32Type())),
        narrow(vt::blocksOf(kernel.group.getTerms()[1]).getNarrow() ? 1 : 0), wide(1 - narrow) {
    for (size_t factor : {0, 1})
      for (const Point &row : micro.rows)
        for (int64_t column = 0; column < tiling.columns.microtile; column += tiling.lanes)
          blocks[factor].push_back(
              kernel.blockOf(factor, row.shifted(tiling.columns.loop, column), micro.chain.begin));
  }

  Values emit() {
    Values sums(blocks[0].size(), b.zero(words));
    if (offsetsWideFactor(kernel.target))
      for (Reader starts{*this, narrow, {}, formatOf(narrow).start(), words};
           auto [position, sum] : llvm::enumerate(sums))
        sum = starts[position];
    Value terms = b.sub(micro.chain.end, micro.chain.begin);
    Value wordCount = b.div(b.add(terms, BlockFormat::kTermsInWord - 1), BlockFormat::kTermsInWord);
    sums = b.loop(b.index(0), wordCount, BlockFormat::kWordsInRun, sums,
                  [&](Value first, Values open) { return addRun(first, std::move(open)); });

    Reader wideScales{*this, wide, {}, BlockFormat::kScale, floats};
    Reader narrowScales{*this, narrow, {}, BlockFormat::kScale, floats};
    for (auto [position, sum] : llvm::enumerate(sums)) {
      Value wideScale = wideScales[position];
      Value scale = arith::MulFOp::create(b, wideScale, narrowScales[position]);
      sum = arith::MulFOp::create(b, arith::SIToFPOp::create(b, floats, sum), scale);
      if (tiling.columns.loop == vt::kNoLoop)
        sum = vector::ExtractOp::create(b, sum, 0);
    }
    return sums;
  }

private:
  /// Gives each of the microtile's sums one word of a factor's blocks, and loads each word once.
  struct Reader {
    Value operator[](size_t position) {
      CodeBuilder &b = product.b;
      const Tiling &tiling = product.tiling;
      const Operand &operand = product.kernel.nest.operands[factor];
      const bool isVector = operand.runsAlong(tiling.columns.loop);
      const auto inRow = static_cast<size_t>(tiling.vectorsInMicrotile());
      position = (operand.runsAlong(tiling.rows.loop) ? position / inRow * inRow : 0) +
                 (isVector ? position % inRow : 0);
      Value &value = loaded[position];
      if (!value) {
        Pointer word = product.blocks[factor][position];
        word = b.advance(moved ? b.advance(word, moved) : word, offset);
        value = isVector ? b.load(type, word) : b.splat(type, b.load(type.getElementType(), word));
      }
      return value;
    }

    BlockProduct &product;
    size_t factor;
    /// The word lies this far into its block. The first part may be null.
    Value moved;
    int64_t offset;
    VectorType type;
    std::map<size_t, Value> loaded = {};
  };

  const BlockFormat &formatOf(size_t factor) const { return kernel.nest.operands[factor].format; }

  Values addRun(Value first, Values sums) {
    const int64_t step = wordsInStep(kernel.target);
    for (int64_t word = 0; word < BlockFormat::kWordsInRun; word += step) {
      std::array<std::vector<Reader>, 2> readers;
      for (size_t factor : {0, 1})
        for (int64_t next : llvm::seq(word, word + step))
          readers[factor].push_back({*this, factor, b.mul(first, formatOf(factor).wordStride),
                                     formatOf(factor).word(next), words});
      for (size_t count : llvm::seq(sums.size())) {
        // Two words of all the vectors would not fit in the registers, but those of the rows do.
        const size_t rows = micro.rows.size();
        const size_t position =
            step == 1 ? count : count % rows * (sums.size() / rows) + count / rows;
        Value &sum = sums[position];
        std::array<Values, 2> factors;
        for (size_t factor : {0, 1})
          for (Reader &reader : readers[factor])
            factors[factor].push_back(reader[position]);
        sum = addByteProducts(b, kernel.target, sum, factors[wide], factors[narrow]);
      }
    }
    return sums;
  }

  Kernel &kernel;
  CodeBuilder &b;
  const Tiling &tiling;
  const Microtile &micro;
  VectorType words;
  VectorType floats;
  size_t narrow;
  size_t wide;
  /// For each factor, the block that each of the microtile's sums reads.
  std::array<SmallVector<Pointer>, 2> blocks;
};

} // namespace

Values multiplyBlocks(Kernel &kernel, Prefetcher &prefetcher, const Microtile &micro) {
  prefetcher.beforeBlock(micro);
  if (!kernel.part)
    return BlockProduct(kernel, micro).emit();
  // An empty part may begin past the last block. This loop runs at most once.
  Values zeros(micro.rows.size() * kernel.tiling.vectorsInMicrotile(),
               kernel.b.zero(kernel.sumType()));
  return kernel.b.loop(micro.chain.begin, micro.chain.end, vt::kChainLength, zeros,
                       [&](Value, const Values &) { return BlockProduct(kernel, micro).emit(); });
}

} // namespace voltaic::cpu
