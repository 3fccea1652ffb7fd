// How values are spelled in Python.
#pragma once

#include <mlir/IR/AffineMap.h>
#include <mlir/IR/BuiltinAttributes.h>

#include <optional>
#include <string>

namespace voltaic::python {

/// A string literal. Whatever `text` holds, it stays text.
std::string quoted(llvm::StringRef text);
/// A comment of one line, likewise.
std::string comment(llvm::StringRef text);

std::string listOf(llvm::ArrayRef<int64_t> numbers);
std::string dtypeOf(mlir::Type element);
std::string numberOf(mlir::Attribute scalar);

/// `a`, `b`, ... for an axis or a loop.
char letterOf(int64_t axis);
std::string lambdaOf(mlir::AffineMap map);

/// What stands between the brackets, if a window from `input` to `result` is an ordinary slice.
std::optional<std::string> sliceOf(mlir::AffineMap map, llvm::ArrayRef<int64_t> input,
                                   llvm::ArrayRef<int64_t> result);

} // namespace voltaic::python
