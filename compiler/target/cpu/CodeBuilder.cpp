#include "compiler/target/cpu/CodeBuilder.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

using namespace mlir;

namespace voltaic::cpu {

Value CodeBuilder::index(int64_t value) { return constant(getI64Type(), getI64IntegerAttr(value)); }

Value CodeBuilder::constant(Type type, TypedAttr value) {
  if (auto vector = dyn_cast<VectorType>(type))
    value = cast<TypedAttr>(DenseElementsAttr::get(vector, ArrayRef<Attribute>(value)));
  return arith::ConstantOp::create(*this, value);
}

Value CodeBuilder::zero(Type type) { return arith::ConstantOp::create(*this, getZeroAttr(type)); }

Value CodeBuilder::splat(Type type, Value scalar) {
  return isa<VectorType>(type) ? vector::BroadcastOp::create(*this, type, scalar) : scalar;
}

Value CodeBuilder::add(Value a, Value b) { return arith::AddIOp::create(*this, a, b); }
Value CodeBuilder::add(Value a, int64_t b) { return b == 0 ? a : add(a, index(b)); }
Value CodeBuilder::sub(Value a, Value b) { return arith::SubIOp::create(*this, a, b); }
Value CodeBuilder::mul(Value a, int64_t b) {
  return b == 1 ? a : arith::MulIOp::create(*this, a, index(b));
}
Value CodeBuilder::div(Value a, int64_t b) {
  return b == 1 ? a : arith::DivUIOp::create(*this, a, index(b));
}
Value CodeBuilder::rem(Value a, int64_t b) {
  return b == 1 ? index(0) : arith::RemUIOp::create(*this, a, index(b));
}
Value CodeBuilder::min(Value a, Value b) { return arith::MinSIOp::create(*this, a, b); }
Value CodeBuilder::max(Value a, Value b) { return arith::MaxSIOp::create(*this, a, b); }
Value CodeBuilder::less(Value a, Value b) {
  return arith::CmpIOp::create(*this, arith::CmpIPredicate::slt, a, b);
}
Value CodeBuilder::select(Value mask, Value chosen, Value other) {
  return arith::SelectOp::create(*this, mask, chosen, other);
}

Type CodeBuilder::pointerType() { return LLVM::LLVMPointerType::get(getContext()); }

Pointer CodeBuilder::advance(Pointer pointer, Value elements) {
  pointer.address =
      LLVM::GEPOp::create(*this, pointerType(), getIntegerType(8 * pointer.elementBytes),
                          pointer.address, ValueRange(elements));
  return pointer;
}

Pointer CodeBuilder::advance(Pointer pointer, int64_t elements) {
  return elements == 0 ? pointer : advance(pointer, index(elements));
}

Value CodeBuilder::load(Type type, Pointer pointer) {
  return LLVM::LoadOp::create(*this, type, pointer.address, pointer.alignment());
}

void CodeBuilder::store(Value value, Pointer pointer) {
  LLVM::StoreOp::create(*this, value, pointer.address, pointer.alignment());
}

void CodeBuilder::addTo(Pointer sum, Value term) {
  store(arith::AddFOp::create(*this, load(term.getType(), sum), term), sum);
}

Pointer CodeBuilder::loadPointer(Value table, int64_t position) {
  return {load(pointerType(), advance({table, sizeof(void *)}, position))};
}

void CodeBuilder::storePointer(Pointer pointer, Value table, int64_t position) {
  store(pointer.address, advance({table, sizeof(void *)}, position));
}

Value CodeBuilder::loadCount(Pointer pointer, int64_t limit) {
  Value count = arith::ExtSIOp::create(*this, getI64Type(), load(getI32Type(), pointer));
  count = min(count, index(limit));
  return max(count, index(0));
}

Value CodeBuilder::stackSlots(Type type, int64_t count) {
  return LLVM::AllocaOp::create(*this, pointerType(), type, index(count));
}

Values CodeBuilder::loop(Value begin, Value end, int64_t step, const Values &initial,
                         LoopBody body) {
  auto op = scf::ForOp::create(*this, begin, end, index(step), initial,
                               [](OpBuilder &, Location, Value, ValueRange) {});
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.getBody());
  Values carried = body(op.getInductionVar(), Values(op.getRegionIterArgs()));
  scf::YieldOp::create(*this, carried);
  return op.getResults();
}

void CodeBuilder::loop(Value begin, Value end, int64_t step, function_ref<void(Value)> body) {
  loop(begin, end, step, {}, [&](Value at, const Values &) {
    body(at);
    return Values();
  });
}

void CodeBuilder::when(Value condition, function_ref<void()> then, function_ref<void()> otherwise) {
  auto op = scf::IfOp::create(*this, condition, /*withElseRegion=*/static_cast<bool>(otherwise));
  InsertionGuard guard(*this);
  setInsertionPointToStart(op.thenBlock());
  then();
  if (otherwise) {
    setInsertionPointToStart(op.elseBlock());
    otherwise();
  }
}

} // namespace voltaic::cpu
