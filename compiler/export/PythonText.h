// How values are spelled in Python.
#pragma once

#include <mlir/IR/AffineMap.h>
#include <mlir/IR/BuiltinAttributes.h>
#include <mlir/IR/Value.h>

namespace voltaic::python {

/// Returns a string literal, escaped so that no part of `text` can become code.
std::string quoted(llvm::StringRef text);
/// Returns a comment of one line, with any line breaks in `text` removed.
std::string comment(llvm::StringRef text);

std::string listOf(llvm::ArrayRef<int64_t> numbers);
std::string_view torchTypeOf(mlir::Value tensor);
std::string numberOf(mlir::Attribute scalar);

/// Names an axis or a loop `a`, `b`, and so on.
char letterOf(int64_t axis);
std::string lambdaOf(mlir::AffineMap map);

/// Returns the subscripts of a Python slice, if the window from `input` to `result` is one.
std::optional<std::string> sliceOf(mlir::AffineMap map, llvm::ArrayRef<int64_t> input,
                                   llvm::ArrayRef<int64_t> result);

} // namespace voltaic::python
