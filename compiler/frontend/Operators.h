// What the operators and the elementwise functions mean for each type of value.
#pragma once

#include "compiler/frontend/Tensors.h"

namespace voltaic::frontend {

Value applyUnary(Tape &tape, lang::UnaryOp op, const Value &operand);
/// Both operands are evaluated: the caller short-circuits `and` and `or`.
Value applyBinary(Interpreter &interpreter, lang::BinaryOp op, const Value &left,
                  const Value &right);
/// `exp`, `maximum` and their kind. Plain numbers give a plain number, and never through libm.
Value applyMath(Tape &tape, vt::Elementwise kind, llvm::ArrayRef<Value> operands,
                std::string_view name);

} // namespace voltaic::frontend
