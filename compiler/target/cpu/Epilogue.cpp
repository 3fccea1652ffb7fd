// Runs a group's prologue and epilogue on vectors.
#include "compiler/target/cpu/Kernel.h"

#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Math/IR/Math.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>
#include <mlir/IR/IRMapping.h>

using namespace mlir;

namespace voltaic::cpu {

/// A polynomial has more coefficients than there are registers. LLVM would load a plain constant
/// again for each vector, but it has to leave a volatile load where it is.
Value Kernel::loadCoefficient(TypedAttr value, Type type) {
  Value &slot = coefficients[{value, type}];
  if (!slot) {
    Block &entry = *Value(scratch.address).getParentBlock();
    CodeBuilder first(b.getLoc(), &entry, entry.begin());
    slot = first.stackSlots(type, 1);
    first.store(first.constant(type, value), Pointer{slot}.as(vt::DType::F32));
  }
  return LLVM::LoadOp::create(b, type, slot, alignof(float), /*isVolatile=*/true);
}

SmallVector<Values, 4> Kernel::evaluateTogether(Region &region, ArrayRef<Values> arguments,
                                                ArrayRef<Point> points, int64_t loop) {
  SmallVector<IRMapping, 4> mappings(points.size());
  for (auto [widened, values] : llvm::zip_equal(mappings, arguments))
    widened.map(region.getArguments(), values);
  for (Operation &op : region.front().without_terminator()) {
    Value scalar = op.getResult(0);
    Type type = typeAlong(loop, scalar.getType());
    if (isa<math::FmaOp>(op) && std::ssize(points) > tiling.vectorsInMicrotile())
      for (Value operand : op.getOperands())
        if (auto constant = operand.getDefiningOp<arith::ConstantOp>()) {
          Value value = loadCoefficient(constant.getValue(), type);
          for (IRMapping &widened : mappings)
            widened.map(operand, value);
        }
    for (auto [widened, point] : llvm::zip_equal(mappings, points)) {
      if (auto constant = dyn_cast<arith::ConstantOp>(op))
        widened.map(scalar, b.constant(type, constant.getValue()));
      else if (auto index = dyn_cast<vt::IndexOp>(op))
        widened.map(scalar, indexOf(point, index.getLoopAttr().getInt(), loop));
      else
        b.clone(op, widened)->getResult(0).setType(type);
    }
  }
  return llvm::map_to_vector<4>(mappings, [&](const IRMapping &widened) -> Values {
    return llvm::map_to_vector(region.front().getTerminator()->getOperands(),
                               [&](Value yielded) { return widened.lookup(yielded); });
  });
}

Values Kernel::evaluate(Region &region, ValueRange arguments, const Point &point, int64_t loop) {
  return evaluateTogether(region, Values(arguments.begin(), arguments.end()), point, loop).front();
}

Values Kernel::evaluatePrologue(const Point &point) {
  Values terms;
  for (size_t position : llvm::seq(group.getTerms().size()))
    terms.push_back(load(position, point, nest.vectorLoop));
  return evaluate(group.getPrologue(), terms, point, nest.vectorLoop);
}

Value Kernel::identity(Type type) {
  if (group.getKind() == vt::GroupKind::Max)
    return b.constant(type, b.getF32FloatAttr(-std::numeric_limits<float>::infinity()));
  return b.zero(type);
}

Value Kernel::accumulate(Value total, ValueRange term) {
  if (term.size() == 2)
    return math::FmaOp::create(b, term[0], term[1], total);
  if (group.getKind() != vt::GroupKind::Max)
    return arith::AddFOp::create(b, total, term[0]);
  Value isGreater = arith::CmpFOp::create(b, arith::CmpFPredicate::OGT, term[0], total);
  Value isNan = arith::CmpFOp::create(b, arith::CmpFPredicate::UNO, term[0], term[0]);
  return b.select(isNan, term[0], b.select(isGreater, term[0], total));
}

void Kernel::emitEpilogue(ArrayRef<Point> rows, ValueRange reduced, TermVisitor quantize) {
  int64_t loop = tiling.columns.loop;
  size_t firstInput = group.getTerms().size();
  size_t firstResult = firstInput + group.getInputs().size();
  SmallVector<Point, 4> points;
  int64_t inRow = tiling.vectorsInMicrotile();
  SmallVector<Values, 4> arguments(rows.size() * inRow);
  for (int64_t vector : llvm::seq(std::ssize(arguments))) {
    points.push_back(rows[vector / inRow].shifted(loop, vector % inRow * tiling.lanes));
    if (!reduced.empty())
      arguments[vector].push_back(reduced[vector]);
    for (size_t position : llvm::seq(firstInput, firstResult))
      arguments[vector].push_back(load(position, points.back(), loop));
  }
  SmallVector<Values, 4> results = evaluateTogether(group.getEpilogue(), arguments, points, loop);
  for (auto [vector, point, values] : llvm::enumerate(points, results)) {
    size_t position = firstResult;
    for (Value result : values) {
      if (nest.operands[position].isFlag)
        raiseFlag(position, point, result);
      else if (nest.operands[position].isInBlocks())
        quantize(position, static_cast<int64_t>(vector), point, result);
      else
        store(position, point, loop, result);
      ++position;
    }
  }
}

void Kernel::raiseFlag(size_t position, const Point &point, Value raised) {
  if (Value inside = lanesInside(point, tiling.columns.loop))
    raised = arith::AndIOp::create(b, raised, inside);
  Type lanes = typeAlong(tiling.columns.loop, b.getI32Type());
  Pointer slot = flagSlots.at(position);
  Value bits = arith::ExtSIOp::create(b, lanes, raised);
  b.store(arith::OrIOp::create(b, b.load(lanes, slot), bits), slot);
}

void Kernel::publishFlags() {
  // The host code has cleared each flag, and every tile that raises it stores the same value.
  Type i32 = b.getI32Type();
  for (auto [position, slot] : flagSlots) {
    Value bits = b.load(typeAlong(tiling.columns.loop, i32), slot);
    if (isa<VectorType>(bits.getType()))
      bits = vector::ReductionOp::create(b, vector::CombiningKind::OR, bits);
    b.when(arith::CmpIOp::create(b, arith::CmpIPredicate::ne, bits, b.zero(i32)), [&] {
      Value one = b.constant(i32, b.getI32IntegerAttr(1));
      LLVM::StoreOp::create(b, one, pointers[position].address, pointers[position].alignment())
          .setOrdering(LLVM::AtomicOrdering::monotonic);
    });
  }
}

} // namespace voltaic::cpu
