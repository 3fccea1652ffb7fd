#include "compiler/pipeline/Manifest.h"

#include "compiler/ir/DType.h"
#include "compiler/schedule/Ports.h"
#include "compiler/schedule/RowUpdates.h"
#include "compiler/schedule/Storage.h"
#include "compiler/target/cuda/Nvrtc.h"

#include <llvm/ADT/BitVector.h>

using namespace mlir;

namespace voltaic::pipeline {
namespace {

template <typename Description>
void describeTensor(Type type, Description &description) {
  description.shape = cast<RankedTensorType>(type).getShape().vec();
  description.type = vt::dtypeOf(type);
}

std::vector<std::unique_ptr<schema::PortT>> describePorts(ArrayRef<Type> types,
                                                          ArrayAttr allAttributes) {
  std::vector<std::unique_ptr<schema::PortT>> ports;
  for (auto [index, type] : llvm::enumerate(types))
    if (auto port = cast<DictionaryAttr>(allAttributes[index]).getAs<vt::PortAttr>(vt::kPortAttr))
      ports.push_back(std::make_unique<schema::PortT>(describePort(type, port)));
  return ports;
}

schema::StateKind kindOf(vt::StateOp state) {
  switch (state.getKind()) {
  case vt::StateKind::Weight:
    return schema::StateKind::Weight;
  case vt::StateKind::ModelState:
    return schema::StateKind::ModelState;
  case vt::StateKind::OptimizerState:
    return schema::StateKind::OptimizerState;
  }
  llvm_unreachable("every kind is listed");
}

void dropUnreadArguments(func::FuncOp function) {
  llvm::BitVector unread(function.getNumArguments());
  const bool needsStep = schedule::mayUpdateRows(function);
  // The batch's ports stay even if unread, because the runtime learns the shapes from them.
  for (BlockArgument argument : function.getArguments())
    unread[argument.getArgNumber()] = argument.use_empty() &&
                                      !vt::hasRole(argument, schema::isBatch) &&
                                      !(needsStep && vt::hasRole(argument, schema::Role::Step));
  (void)function.eraseArguments(unread);
}

/// Adds an entry that imports or exports `state`. It only returns its argument: layout assignment
/// later inserts the copy between the dense layout and the state's own.
void addTransfer(ModuleOp module, vt::StateOp state, bool imports) {
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  auto function = func::FuncOp::create(builder, state.getLoc(), "",
                                       builder.getFunctionType(state.getType(), state.getType()));
  vt::setKey(function, {imports ? schema::EntryKind::ImportState : schema::EntryKind::ExportState});
  function.setName(((imports ? "import." : "export.") + state.getName()).str());
  DictionaryAttr inside = vt::stateAttributes(state.getNameAttr());
  DictionaryAttr outside = vt::portAttributes(module.getContext(), schema::Role::StateValue);
  function.setArgAttrs(0, imports ? outside : inside);
  function.setResultAttrs(0, imports ? inside : outside);
  builder.setInsertionPointToStart(function.addEntryBlock());
  func::ReturnOp::create(builder, state.getLoc(), function.getArgument(0));
}

} // namespace

schema::PortT describePort(Type type, vt::PortAttr attribute) {
  schema::PortT port;
  port.role = attribute.getRole();
  port.name = attribute.getName();
  describeTensor(type, port);
  return port;
}

void completeEntryPoints(ModuleOp module) {
  schedule::noteInitialValues(module);
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    dropUnreadArguments(function);
  for (vt::StateOp state : llvm::to_vector(module.getOps<vt::StateOp>())) {
    addTransfer(module, state, /*imports=*/true);
    addTransfer(module, state, /*imports=*/false);
  }
}

void describeState(ModuleOp module, schema::ManifestT &manifest) {
  for (vt::StateOp state : module.getOps<vt::StateOp>()) {
    auto &tensor = *manifest.state.emplace_back(std::make_unique<schema::StateTensorT>());
    tensor.name = state.getName().str();
    tensor.kind = kindOf(state);
    describeTensor(state.getType(), tensor);
  }
}

void describeInterface(ModuleOp planned, schema::ManifestT &manifest) {
  DenseMap<StringAttr, uint32_t> imports, exports;
  for (func::FuncOp function : planned.getOps<func::FuncOp>()) {
    const schema::EntryKey key = vt::keyOf(function);
    if (key.kind == schema::EntryKind::ImportState)
      imports[schedule::stateOf(vt::returnedBy(function).front())] = manifest.entries.size();
    else if (key.kind == schema::EntryKind::ExportState)
      exports[schedule::stateOf(function.getArgument(0))] = manifest.entries.size();
    schema::EntryT &entry = *manifest.entries.emplace_back(std::make_unique<schema::EntryT>());
    entry.name = function.getName().str();
    schema::setKey(entry, key);
    if (auto obstacle = vt::causeOf(function, vt::kPaddingObstacleAttr))
      entry.padding_obstacle = obstacle->describe();
    entry.inputs = describePorts(function.getArgumentTypes(), function.getAllArgAttrs());
    entry.outputs = describePorts(function.getResultTypes(), function.getAllResultAttrs());
    entry.flops = schedule::flopsOf(function);
    entry.treats_rows_alike = function->hasAttr(vt::kRowsAlikeAttr);
    if (auto rows = function->getAttrOfType<IntegerAttr>(vt::kRowsInShardAttr))
      entry.rows_in_shard = rows.getInt();
  }
  describeState(planned, manifest);
  for (auto [state, tensor] : llvm::zip(planned.getOps<vt::StateOp>(), manifest.state)) {
    tensor->import_entry = imports.at(state.getNameAttr());
    tensor->export_entry = exports.at(state.getNameAttr());
  }
}

void describeStateLayouts(ModuleOp planned, schema::VariantT &variant) {
  for (vt::StateOp state : planned.getOps<vt::StateOp>()) {
    auto &layout = *variant.state_layouts.emplace_back(std::make_unique<schema::StateLayoutT>());
    schedule::Storage storage = schedule::storageOf(cast<RankedTensorType>(state.getType()));
    layout.offset = state->getAttrOfType<IntegerAttr>(vt::kOffsetAttr).getInt();
    layout.axis = storage.panelWidth == 0 ? -1 : storage.innermostAxis;
    layout.width = storage.panelWidth;
    layout.stride = storage.panelStride;
  }
}

llvm::Error addGpuCode(cuda::EmittedCode code, schema::ManifestT &manifest) {
  auto ptx = cuda::compileToPtx(code.source, static_cast<int>(code.description->architecture));
  if (!ptx)
    return ptx.takeError();
  manifest.gpu = std::move(code.description);
  manifest.gpu->ptx = std::move(ptx->text);
  manifest.gpu->cuda_version = ptx->cudaVersion;
  return llvm::Error::success();
}

std::string serialize(const schema::ManifestT &manifest) {
  flatbuffers::FlatBufferBuilder builder;
  schema::FinishManifestBuffer(builder, schema::Manifest::Pack(builder, &manifest));
  return {reinterpret_cast<const char *>(builder.GetBufferPointer()), builder.GetSize()};
}

} // namespace voltaic::pipeline
