#include "compiler/sparse/Embed.h"

#include "compiler/ir/GraphBuilder.h"
#include "compiler/schedule/Ports.h"
#include "runtime/abi/Fields.h"

#include <llvm/ADT/BitVector.h>

using namespace mlir;

namespace voltaic::sparse {
namespace {

DenseElementsAttr attributeOf(RankedTensorType type, ArrayRef<std::byte> bytes) {
  ArrayRef raw(reinterpret_cast<const char *>(bytes.data()), bytes.size());
  if (vt::dtypeOf(type) != vt::DType::Bool)
    return DenseElementsAttr::getFromRawBuffer(type, raw);
  Type stored = IntegerType::get(type.getContext(), 8 * schema::sizeOf(vt::DType::Bool));
  return DenseElementsAttr::getFromRawBuffer(type.clone(stored), raw)
      .mapValues(type.getElementType(),
                 [](const APInt &value) { return APInt(1, !value.isZero()); });
}

} // namespace

void embedState(func::FuncOp function, const llvm::StringMap<KnownTensor> &known) {
  auto b = OpBuilder::atBlockBegin(&function.front());
  llvm::BitVector replaced(function.getNumArguments());
  for (BlockArgument argument : function.getArguments()) {
    StringAttr name = schedule::stateOf(argument);
    auto found = name ? known.find(name) : known.end();
    if (found == known.end())
      continue;
    auto constant = vt::ConstantOp::create(b, function.getLoc(), argument.getType(),
                                           attributeOf(vt::typeOf(argument), found->second.bytes));
    constant->setDiscardableAttr(vt::kWeightAttr, name);
    if (found->second.isPruned)
      constant->setDiscardableAttr(vt::kPrunedAttr, b.getUnitAttr());
    argument.replaceAllUsesWith(constant);
    replaced.set(argument.getArgNumber());
  }
  (void)function.eraseArguments(replaced);
}

void embedStatistics(func::FuncOp function, const schema::PreprocessingT &preprocessing) {
  auto inputs = llvm::make_filter_range(function.getArguments(), [](BlockArgument argument) {
    return vt::hasRole(argument, schema::Role::Input);
  });
  vt::GraphBuilder b(function.getLoc(), &function.front().front());
  for (auto [input, statistics] : llvm::zip(inputs, preprocessing.statistics)) {
    if (statistics->mean.empty())
      continue;
    auto type = vt::typeOf(input).clone(
        schema::statisticsShape(vt::shapeOf(input).drop_front(), statistics->axis));
    auto constantOf = [&](ArrayRef<float> values) -> Value {
      return vt::ConstantOp::create(b, type, DenseElementsAttr::get(type, values));
    };
    const bool hasOffset = !statistics->offset.empty();
    Value first = b.apply(vt::Elementwise::Sub,
                          {input, constantOf(hasOffset ? statistics->offset : statistics->mean)});
    Value centred =
        hasOffset ? b.apply(vt::Elementwise::Sub, {first, constantOf(statistics->mean)}) : first;
    input.replaceAllUsesExcept(
        b.apply(vt::Elementwise::Div, {centred, constantOf(statistics->deviation)}),
        first.getDefiningOp());
  }
}

} // namespace voltaic::sparse
