// Prints a group's prologue or epilogue as CUDA C++.
#pragma once

#include "compiler/ir/DType.h"
#include "compiler/target/cuda/Writer.h"

#include <mlir/IR/Region.h>

namespace voltaic::cuda {

using Expressions = llvm::SmallVector<std::string>;

/// How a kernel spells an element type in a register, and in memory.
struct TypeNames {
  std::string_view value;
  std::string_view stored;
};
TypeNames namesOf(vt::DType type);

/// Writes a statement for each op, and returns what the region yields. Every operation that rounds
/// is an intrinsic, which no compiler may fuse or approximate.
Expressions printRegion(mlir::Region &region, llvm::ArrayRef<std::string> arguments,
                        llvm::function_ref<std::string(int64_t loop)> indexOf, Writer &out);

} // namespace voltaic::cuda
