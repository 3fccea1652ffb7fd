// Subscripts of lists and tensors, with Python's and NumPy's rules.
#pragma once

#include "compiler/frontend/Value.h"

namespace voltaic::frontend {

/// One evaluated index or slice. An omitted bound is `none`.
struct Subscript {
  lang::Subscript::Kind kind = lang::Subscript::Kind::Index;
  /// The index, if this is not a slice.
  Value start = {};
  Value stop = {};
  Value step = {};
};

Value indexList(const std::vector<Value> &items, llvm::ArrayRef<Subscript> subscripts);
mlir::Value indexTensor(Interpreter &interpreter, mlir::Value x,
                        llvm::ArrayRef<Subscript> subscripts);

} // namespace voltaic::frontend
