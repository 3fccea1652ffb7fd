// Where a contraction's factors lie at each term of a chain, when the sum runs over several loops.
//
// A convolution sums over a kernel's rows, its columns and the channels, and its weight gradient
// over the rows and columns of images. Such loops are short, and a chain starts anywhere inside
// them. So each block first lists the offsets of a chain's terms, and all its microtiles then run
// one long loop over that table, with no index arithmetic.
#pragma once

#include "compiler/target/cpu/Kernel.h"

namespace voltaic::cpu {

class TermTables {
public:
  /// Emits the code that fills the tables for `chain`. `termsEnd` is where the whole sum ends.
  TermTables(Kernel &kernel, Range chain, mlir::Value termsEnd);

  /// Moves `point` to a term of the chain, for reading `factor`. If the term is aligned and has
  /// a `within`, that must be a multiple of `kUnroll`, and its offset less than `kUnroll`.
  Point atTerm(size_t factor, const Point &point, Index term) const;
  /// For prefetching, moves to the panel of terms at `first` or, if `inNextChain` holds, to the
  /// same panel of the next chain. After the last chain comes the next block's first.
  Point atPanel(size_t factor, const Point &point, mlir::Value first,
                mlir::Value inNextChain) const;

private:
  size_t ownerOf(size_t factor) const;
  void fill(size_t factor) const;
  mlir::Value offsetsOf(const Operand &operand, mlir::Value terms) const;
  Pointer tableOf(size_t factor) const;

  Kernel &kernel;
  CodeBuilder &b;
  const TableLayout &layout;
  /// The terms at which the entries for this chain, and those for the next, begin.
  mlir::Value origin;
  mlir::Value nextOrigin;
};

} // namespace voltaic::cpu
