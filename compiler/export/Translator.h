// Translates a block of `vt` ops into Python statements.
#pragma once

#include "compiler/ir/Ops.h"

namespace voltaic::python {

struct Expression {
  std::string text;
  /// Whether the text can take `.member` or stand beside an operator without parentheses.
  bool isAtom = true;
  /// For a broadcast, the smaller tensor that PyTorch would broadcast to this one.
  std::string compact = {};
  /// For a splat, the number that every element is.
  std::string number = {};
};

class Translator {
public:
  /// Statements are headed by the lines of `sourceText` that they come from.
  Translator(llvm::StringRef sourceName, llvm::StringRef sourceText);

  void bind(mlir::Value value, Expression expression) {
    expressions_[value] = std::move(expression);
  }

  /// Returns the statements of a function, the last of which returns a list. The block must hold no
  /// `vt.grad` or `vt.batch`, and its arguments must be bound.
  std::string translate(mlir::Block &block, const std::string &indent);

private:
  std::string text(mlir::Value value) { return expressions_[value].text; }
  std::string atom(mlir::Value value);
  std::string list(mlir::ValueRange values);
  std::string name(mlir::Value value);

  Expression express(mlir::Operation &op);
  Expression broadcast(vt::BroadcastOp op);
  Expression elementwise(vt::ElementwiseOp op);
  std::string reduce(vt::ReduceOp op);
  std::string contract(vt::ContractOp op);
  std::string scan(vt::ScanOp op, const std::string &indent);
  std::string heading(mlir::Operation &op, const std::string &indent);

  llvm::StringRef sourceName_;
  llvm::SmallVector<llvm::StringRef> sourceLines_;
  llvm::DenseMap<mlir::Value, Expression> expressions_;
  std::string lastHeading_;
  int64_t names_ = 0;
};

} // namespace voltaic::python
