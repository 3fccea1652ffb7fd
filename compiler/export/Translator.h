// From a block of `vt` ops to Python statements.
#pragma once

#include "compiler/ir/Ops.h"

#include <string>
#include <vector>

namespace voltaic::python {

struct Expression {
  std::string text;
  /// It can take `.member` or stand beside an operator without parentheses.
  bool isAtom = true;
  /// Not empty for a broadcast: a smaller tensor that PyTorch would broadcast to it.
  std::string compact = {};
  /// Not empty if every element is this number.
  std::string number = {};
};

class Translator {
public:
  /// Statements are headed by the lines of `sourceText` that they come from.
  Translator(llvm::StringRef sourceName, llvm::StringRef sourceText);

  void bind(mlir::Value value, Expression expression) {
    expressions_[value] = std::move(expression);
  }

  /// The statements of a function, ending in one that returns a list. The block holds no `vt.grad`
  /// and no `vt.batch`, and its arguments are bound.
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
