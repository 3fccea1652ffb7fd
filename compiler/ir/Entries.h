// Reads and writes the attributes that make a function an entry point.
#pragma once

#include "compiler/ir/Ops.h"

namespace voltaic::vt {

/// Its kind is `Other` if the function has no `vt.entry`.
schema::EntryKey keyOf(mlir::func::FuncOp function);
/// Also names the function after the key.
void setKey(mlir::func::FuncOp function, const schema::EntryKey &key);
/// Null if the module has no such entry.
mlir::func::FuncOp findEntry(mlir::ModuleOp module, const schema::EntryKey &key);

/// The attributes of an argument or a result that is a port, or that is state.
mlir::DictionaryAttr portAttributes(mlir::MLIRContext *context, schema::Role role,
                                    llvm::StringRef name = {});
mlir::DictionaryAttr stateAttributes(mlir::StringAttr name);

inline llvm::MutableArrayRef<mlir::OpOperand> returnedBy(mlir::func::FuncOp function) {
  return function.front().getTerminator()->getOpOperands();
}

/// Of a function's argument, or of an operand of its `return`. Null for state.
PortAttr portOf(mlir::BlockArgument argument);
PortAttr portOf(mlir::OpOperand &returned);

/// Whether that argument or operand is a port with the role, or with one that the predicate takes.
bool hasRole(auto &&value, schema::Role role) {
  PortAttr port = portOf(value);
  return port && port.getRole() == role;
}
bool hasRole(auto &&value, bool (*takes)(schema::Role)) {
  PortAttr port = portOf(value);
  return port && takes(port.getRole());
}

/// The first argument with that role, or null.
mlir::BlockArgument findArgument(mlir::func::FuncOp function, schema::Role role);

/// An operation of the script that rules out some treatment of the batch.
struct Cause {
  mlir::Location place;
  /// Completes "this ...", as in `sums over the rows of the batch`.
  llvm::StringRef how;

  /// Such as `net.vt:7 sums over the rows of the batch`.
  std::string describe() const;
};

/// `name` is `kInteractionAttr` or `kPaddingObstacleAttr`.
std::optional<Cause> causeOf(mlir::func::FuncOp entry, llvm::StringRef name);
void setCause(mlir::func::FuncOp entry, llvm::StringRef name, const Cause &cause);

} // namespace voltaic::vt
