// ABI 1 hashed the printed IR. Printing the graph in its spelling lets a stored run tell that its
// model is unchanged. If an op ever prints otherwise, such a run is treated as a corrected one.
#include "compiler/ir/Entries.h"
#include "compiler/pipeline/GraphHash.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/SHA256.h>

using namespace mlir;

namespace voltaic::pipeline {
namespace {

/// Removes the checks of values, and the operations that only they need.
void eraseValueChecks(func::FuncOp entry) {
  llvm::BitVector checks(entry.getNumResults());
  llvm::DenseSet<Value> released;
  Operation *results = entry.front().getTerminator();
  for (OpOperand &result : results->getOpOperands())
    if (vt::hasRole(result, schema::Role::BadValue)) {
      checks.set(result.getOperandNumber());
      released.insert(result.get());
    }
  if (checks.none() || failed(entry.eraseResults(checks)))
    return;
  results->eraseOperands(checks);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(entry.front())))
    if (op.use_empty() &&
        llvm::any_of(op.getResults(), [&](Value one) { return released.contains(one); })) {
      released.insert_range(op.getOperands());
      op.erase();
    }
}

ArrayAttr respellPorts(ArrayAttr all) {
  Builder builder(all.getContext());
  SmallVector<Attribute> respelled;
  for (NamedAttrList attributes : all.getAsRange<DictionaryAttr>()) {
    if (auto port = cast_if_present<vt::PortAttr>(attributes.erase(vt::kPortAttr))) {
      attributes.set("vt.role", builder.getStringAttr(
                                    schema::snakeCase(schema::EnumNameRole(port.getRole()))));
      if (!port.getName().empty() && !schema::isCheck(port.getRole()))
        attributes.set("vt.name", builder.getStringAttr(port.getName()));
    }
    respelled.push_back(attributes.getDictionary(all.getContext()));
  }
  return builder.getArrayAttr(respelled);
}

} // namespace

std::string hashGraphAsAbi1(ModuleOp graph) {
  OwningOpRef<ModuleOp> copy = graph.cloneWithoutRegions();
  OpBuilder builder(graph.getContext());
  builder.createBlock(&copy->getBodyRegion());
  for (Operation &original : *graph.getBody()) {
    if (auto entry = dyn_cast<func::FuncOp>(original);
        entry && vt::keyOf(entry).kind == schema::EntryKind::Predict)
      continue;
    Operation *op = builder.clone(original);
    op->walk([](Operation *inner) { inner->setDiscardableAttrs(ArrayRef<NamedAttribute>()); });
    if (auto entry = dyn_cast<func::FuncOp>(op)) {
      eraseValueChecks(entry);
      if (ArrayAttr arguments = entry.getArgAttrsAttr())
        entry.setArgAttrsAttr(respellPorts(arguments));
      if (ArrayAttr results = entry.getResAttrsAttr())
        entry.setResAttrsAttr(respellPorts(results));
    }
  }
  std::string text;
  llvm::raw_string_ostream stream(text);
  copy->print(stream, OpPrintingFlags().assumeVerified());
  return llvm::toHex(llvm::SHA256::hash(llvm::arrayRefFromStringRef(text)), /*LowerCase=*/true);
}

} // namespace voltaic::pipeline
