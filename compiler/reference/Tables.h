// Interprets the ops that planning makes of scatter-adds.
#pragma once

#include "compiler/reference/Tensor.h"

namespace voltaic::reference {

/// Gives the keys and their places.
std::vector<Tensor> evaluateSort(vt::SortOp op, const Tensor &input);
Tensor evaluateSegmentSum(vt::SegmentSumOp op, llvm::ArrayRef<const Tensor *> operands);
Tensor evaluatePut(const Tensor &table, const Tensor &ids, const Tensor &rows);

} // namespace voltaic::reference
