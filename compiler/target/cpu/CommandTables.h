// How host code hands launches to the runtime: by a call for each, or from a constant table.
#pragma once

#include "compiler/target/cpu/Sequencer.h"

namespace voltaic::cpu {

/// Loads the field at this byte `offset` of a `voltaic_call_v1_t`, all of whose fields are
/// pointers.
Pointer fieldOfCall(CodeBuilder &b, mlir::Value call, size_t offset);
/// Calls the runtime's `voltaic_launch_t`.
void callRuntime(CodeBuilder &b, mlir::Value call, mlir::Value site, mlir::Value kernel,
                 mlir::Value arguments, mlir::Value tiles);

/// A launch or, without a kernel, the clearing of the word at its one argument.
struct Command {
  llvm::SmallVector<Address> arguments;
  mlir::LLVM::LLVMFuncOp kernel = nullptr;
  uint32_t site = 0;
  int64_t tiles = 0;
};

/// A long run of commands is a constant table, which costs far less to compile than their code. Its
/// words are i64, and name each pointer by its index in a list of bases that the caller fills.
class CommandTables {
public:
  explicit CommandTables(Symbols &symbols) : symbols(symbols) {}

  /// Emits code into `function` that runs `commands`. `arguments` has room for those of any one.
  void run(CodeBuilder &b, mlir::Block &function, llvm::ArrayRef<Command> commands,
           mlir::Value call, mlir::Value arguments);

private:
  void addWalker(mlir::Location location);

  Symbols &symbols;
  /// The function that runs a table. All entry points share it.
  mlir::LLVM::LLVMFuncOp walker;
};

} // namespace voltaic::cpu
