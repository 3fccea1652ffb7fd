// What the operators and the elementwise functions mean for each type of value.
#pragma once

#include "compiler/frontend/Tensors.h"

namespace voltaic::frontend {

Value applyUnary(Tape &tape, lang::UnaryOp op, const Value &operand);
/// Both operands are evaluated: the caller short-circuits `and` and `or`.
Value applyBinary(Interpreter &interpreter, lang::BinaryOp op, const Value &left,
                  const Value &right);
/// Applies `exp`, `maximum` or the like. Plain numbers give one that is the same on any machine.
Value applyMath(Tape &tape, vt::Elementwise kind, llvm::ArrayRef<Value> operands,
                std::string_view name);

} // namespace voltaic::frontend
