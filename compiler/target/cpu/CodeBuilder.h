// A concise builder for structured control flow, i64 index arithmetic and memory accesses.
#pragma once

#include "compiler/ir/DType.h"

#include <mlir/IR/Builders.h>

namespace voltaic::cpu {

using Values = llvm::SmallVector<mlir::Value>;

/// An LLVM pointer has no element type, so this one adds the size of what it points to.
struct Pointer {
  mlir::Value address;
  int64_t elementBytes = 1;

  Pointer as(vt::DType type) const { return {address, schema::sizeOf(type)}; }
  /// Callers' buffers are only aligned to an element, and no target gains from more than 32 bits.
  unsigned alignment() const { return std::min<int64_t>(elementBytes, alignof(uint32_t)); }
};

class CodeBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  mlir::Value index(int64_t value);
  /// These three repeat a scalar in every lane if `type` is a vector.
  mlir::Value constant(mlir::Type type, mlir::TypedAttr value);
  mlir::Value zero(mlir::Type type);
  mlir::Value splat(mlir::Type type, mlir::Value scalar);

  mlir::Value add(mlir::Value a, mlir::Value b);
  mlir::Value add(mlir::Value a, int64_t b);
  mlir::Value sub(mlir::Value a, mlir::Value b);
  mlir::Value mul(mlir::Value a, int64_t b);
  /// Division is unsigned, so `a` must not be negative.
  mlir::Value div(mlir::Value a, int64_t b);
  mlir::Value rem(mlir::Value a, int64_t b);
  mlir::Value alignDown(mlir::Value a, int64_t b) { return mul(div(a, b), b); }
  mlir::Value min(mlir::Value a, mlir::Value b);
  mlir::Value max(mlir::Value a, mlir::Value b);
  mlir::Value less(mlir::Value a, mlir::Value b);
  mlir::Value select(mlir::Value mask, mlir::Value chosen, mlir::Value other);

  mlir::Type pointerType();
  Pointer advance(Pointer pointer, mlir::Value elements);
  Pointer advance(Pointer pointer, int64_t elements);
  mlir::Value load(mlir::Type type, Pointer pointer);
  void store(mlir::Value value, Pointer pointer);
  /// Adds `term` to the floats at `sum`.
  void addTo(Pointer sum, mlir::Value term);
  /// These two access one entry of an array of pointers.
  Pointer loadPointer(mlir::Value table, int64_t position);
  void storePointer(Pointer pointer, mlir::Value table, int64_t position);
  /// Loads an i32, and clamps it to an index from 0 to `limit`.
  mlir::Value loadCount(Pointer pointer, int64_t limit);
  mlir::Value stackSlots(mlir::Type type, int64_t count);

  using LoopBody = llvm::function_ref<Values(mlir::Value index, Values carried)>;
  Values loop(mlir::Value begin, mlir::Value end, int64_t step, const Values &initial,
              LoopBody body);
  void loop(mlir::Value begin, mlir::Value end, int64_t step,
            llvm::function_ref<void(mlir::Value)> body);
  void when(mlir::Value condition, llvm::function_ref<void()> then,
            llvm::function_ref<void()> otherwise = nullptr);
};

} // namespace voltaic::cpu
