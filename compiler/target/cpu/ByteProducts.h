// The instructions that multiply bytes. Each lane of a vector is a word of four terms of one line.
#pragma once

#include "compiler/schedule/Target.h"
#include "compiler/target/cpu/CodeBuilder.h"

namespace voltaic::cpu {

/// The extension that has the target's dot product of bytes, or nothing if it uses none.
llvm::StringRef dotProductFeatureOf(const schedule::Target &target);
/// The words of each factor that `addByteProducts` takes at a time.
int64_t wordsInStep(const schedule::Target &target);
/// x86 multiplies unsigned bytes by signed ones, so there the wide factor's bytes are 128 too high.
bool offsetsWideFactor(const schedule::Target &target);

/// Adds to each i32 of `sums` the products of the bytes in the same lane of `wide` and `narrow`.
mlir::Value addByteProducts(CodeBuilder &b, const schedule::Target &target, mlir::Value sums,
                            llvm::ArrayRef<mlir::Value> wide, llvm::ArrayRef<mlir::Value> narrow);

} // namespace voltaic::cpu
