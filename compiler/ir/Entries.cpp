#include "compiler/ir/Entries.h"

#include <llvm/Support/Path.h>

using namespace mlir;

namespace voltaic::vt {

schema::EntryKey keyOf(func::FuncOp function) {
  auto entry = function->getAttrOfType<EntryAttr>(kEntryAttr);
  if (!entry)
    return {};
  return {entry.getKind(), entry.getLength(), entry.getForm(), entry.getRows(), entry.getShard()};
}

void setKey(func::FuncOp function, const schema::EntryKey &key) {
  function.setName(key.name());
  function->setDiscardableAttr(
      kEntryAttr,
      EntryAttr::get(function.getContext(), key.kind, key.length, key.form, key.rows, key.isShard));
}

func::FuncOp findEntry(ModuleOp module, const schema::EntryKey &key) {
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    if (keyOf(function) == key)
      return function;
  return nullptr;
}

DictionaryAttr portAttributes(MLIRContext *context, schema::Role role, StringRef name) {
  return DictionaryAttr::get(context, {{kPortAttr, PortAttr::get(context, role, name)}});
}

DictionaryAttr stateAttributes(StringAttr name) {
  return DictionaryAttr::get(name.getContext(), {{kStateAttr, name}});
}

PortAttr portOf(BlockArgument argument) {
  return cast<func::FuncOp>(argument.getOwner()->getParentOp())
      .getArgAttrOfType<PortAttr>(argument.getArgNumber(), kPortAttr);
}

PortAttr portOf(OpOperand &returned) {
  return cast<func::FuncOp>(returned.getOwner()->getParentOp())
      .getResultAttrOfType<PortAttr>(returned.getOperandNumber(), kPortAttr);
}

BlockArgument findArgument(func::FuncOp function, schema::Role role) {
  for (BlockArgument argument : function.getArguments())
    if (hasRole(argument, role))
      return argument;
  return nullptr;
}

std::string Cause::describe() const {
  auto line = place->findInstanceOf<FileLineColLoc>();
  return line ? fmt::format("{}:{} {}", llvm::sys::path::filename(line.getFilename()).str(),
                            line.getLine(), how.str())
              : fmt::format("the model {}", how.str());
}

std::optional<Cause> causeOf(func::FuncOp entry, StringRef name) {
  auto cause = entry->getAttrOfType<CauseAttr>(name);
  if (!cause)
    return std::nullopt;
  if (cause.getLine() == 0)
    return Cause{UnknownLoc::get(entry.getContext()), cause.getHow()};
  return Cause{
      FileLineColLoc::get(entry.getContext(), cause.getFile(), cause.getLine(), cause.getColumn()),
      cause.getHow()};
}

void setCause(func::FuncOp entry, StringRef name, const Cause &cause) {
  auto line = cause.place->findInstanceOf<FileLineColLoc>();
  entry->setDiscardableAttr(name,
                            line ? CauseAttr::get(entry.getContext(), cause.how, line.getFilename(),
                                                  line.getLine(), line.getColumn())
                                 : CauseAttr::get(entry.getContext(), cause.how, "", 0, 0));
}

} // namespace voltaic::vt
