#include "compiler/math/Term.h"

namespace voltaic::reference {

using vt::Elementwise;

Term::Term(vt::GraphBuilder &builder, mlir::Value tensor)
    : scalar(0.0, vt::dtypeOf(tensor)), builder(&builder) {
  if (auto splat = matchSplat(tensor))
    scalar = *splat;
  else
    this->tensor = tensor;
}

mlir::Value Term::materialize(vt::GraphBuilder &builder, llvm::ArrayRef<int64_t> shape) const {
  return tensor ? tensor : createSplat(builder, scalar, shape);
}

Term Term::apply(Elementwise kind, llvm::ArrayRef<Term> operands) {
  bool fromFloat = operands.front().element() == DType::F32;
  const Term *unknown = llvm::find_if(operands, [](const Term &term) { return term.tensor; });
  if (unknown == operands.end())
    return applyBasic(kind, llvm::map_to_vector<3>(operands, [](Term one) { return one.scalar; }),
                      fromFloat ? DType::I32 : DType::F32);

  vt::GraphBuilder &builder = *unknown->builder;
  llvm::SmallVector<mlir::Value, 3> tensors;
  for (const Term &operand : operands)
    tensors.push_back(operand.materialize(builder, vt::shapeOf(unknown->tensor)));
  if (kind == Elementwise::Bitcast)
    return {builder, builder.bitcast(tensors[0])};
  if (kind == Elementwise::Convert)
    return {builder, builder.convert(tensors[0], fromFloat ? mlir::Type(builder.getI32Type())
                                                           : builder.getF32Type())};
  return {builder, builder.apply(kind, tensors)};
}

} // namespace voltaic::reference
