#include "compiler/target/cpu/CodeBuilder.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/SCF/IR/SCF.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

using namespace mlir;

namespace voltaic::cpu {

// The caller's buffers promise no more than this, and no target is slower for it.
constexpr unsigned kAlignment = 4;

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

Value CodeBuilder::advance(Value pointer, Value count, int64_t size) {
  return LLVM::GEPOp::create(*this, pointerType(), getIntegerType(8 * size), pointer,
                             ValueRange(count));
}

Value CodeBuilder::advance(Value pointer, int64_t count, int64_t size) {
  return count == 0 ? pointer : advance(pointer, index(count), size);
}

Value CodeBuilder::load(Type type, Value pointer) {
  return LLVM::LoadOp::create(*this, type, pointer, kAlignment);
}

void CodeBuilder::store(Value value, Value pointer) {
  LLVM::StoreOp::create(*this, value, pointer, kAlignment);
}

Value CodeBuilder::loadPointer(Value table, int64_t position) {
  return load(pointerType(), advance(table, position, sizeof(uint64_t)));
}

Value CodeBuilder::loadCount(Value pointer, int64_t most) {
  Value count = arith::ExtSIOp::create(*this, getI64Type(), load(getI32Type(), pointer));
  count = min(count, index(most));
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
