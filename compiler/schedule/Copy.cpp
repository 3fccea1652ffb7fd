#include "compiler/schedule/Copy.h"

#include "compiler/schedule/Storage.h"

using namespace mlir;

namespace voltaic::schedule {

Value buildCopy(OpBuilder &builder, Value source, RankedTensorType type) {
  vt::Loops loops;
  SmallVector<int64_t> sizes;
  for (int64_t size : type.getShape()) {
    loops.push_back(size == 1 ? vt::kNoLoop : std::ssize(sizes));
    if (size != 1)
      sizes.push_back(size);
  }
  int64_t innermost = storageOf(type).innermostAxis;
  bool transposes = innermost != storageOf(vt::typeOf(source)).innermostAxis;
  ArrayAttr loopsAttr = vt::getLoopsAttr(builder, {loops});
  Location location = source.getLoc();
  auto copy = vt::GroupOp::create(
      builder, location, TypeRange(type), transposes ? vt::GroupKind::Relayout : vt::GroupKind::Map,
      sizes, ArrayRef<int64_t>(), ValueRange(), builder.getArrayAttr({}), source, loopsAttr,
      Value(), loopsAttr,
      innermost < 0 ? IntegerAttr() : builder.getI64IntegerAttr(loops[innermost]));

  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&copy.getBody(), {}, {type.getElementType()}, {location});
  vt::YieldOp::create(builder, location, body->getArguments());
  return copy.getResult(0);
}

} // namespace voltaic::schedule
