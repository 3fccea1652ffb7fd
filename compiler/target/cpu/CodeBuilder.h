// Structured control flow and i64 index arithmetic, in few words.
#pragma once

#include <mlir/IR/Builders.h>

namespace voltaic::cpu {

using Values = llvm::SmallVector<mlir::Value>;

class CodeBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;

  mlir::Value index(int64_t value);
  /// `value`, repeated if `type` is a vector.
  mlir::Value constant(mlir::Type type, mlir::TypedAttr value);
  mlir::Value zero(mlir::Type type);
  /// `scalar`, repeated if `type` is a vector.
  mlir::Value splat(mlir::Type type, mlir::Value scalar);

  mlir::Value add(mlir::Value a, mlir::Value b);
  mlir::Value add(mlir::Value a, int64_t b);
  mlir::Value sub(mlir::Value a, mlir::Value b);
  mlir::Value mul(mlir::Value a, int64_t b);
  /// For values that are not negative.
  mlir::Value div(mlir::Value a, int64_t b);
  mlir::Value rem(mlir::Value a, int64_t b);
  mlir::Value min(mlir::Value a, mlir::Value b);
  mlir::Value max(mlir::Value a, mlir::Value b);
  mlir::Value less(mlir::Value a, mlir::Value b);
  mlir::Value select(mlir::Value mask, mlir::Value chosen, mlir::Value other);

  mlir::Type pointerType();
  /// `pointer` moved on by `count` elements of `size` bytes.
  mlir::Value advance(mlir::Value pointer, mlir::Value count, int64_t size = 4);
  mlir::Value advance(mlir::Value pointer, int64_t count, int64_t size = 4);
  mlir::Value load(mlir::Type type, mlir::Value pointer);
  void store(mlir::Value value, mlir::Value pointer);
  mlir::Value loadPointer(mlir::Value table, int64_t position);
  /// An i32, as an index from 0 to `most`.
  mlir::Value loadCount(mlir::Value pointer, int64_t most);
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
