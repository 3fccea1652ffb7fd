#include "compiler/pipeline/Manifest.h"

#include "compiler/analysis/EqualRows.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Ports.h"
#include "compiler/schedule/Storage.h"
#include "compiler/tiling/Ranks.h"

#include <llvm/ADT/BitVector.h>
#include <llvm/ADT/StringExtras.h>

using namespace mlir;

namespace voltaic::pipeline {
namespace {

constexpr StringLiteral kImport = "import.";
constexpr StringLiteral kExport = "export.";

schema::Role roleIn(DictionaryAttr attributes) {
  std::string name =
      llvm::convertToCamelFromSnakeCase(attributes.getAs<StringAttr>(vt::kRoleAttr), true);
  for (schema::Role role : schema::EnumValuesRole())
    if (name == schema::EnumNameRole(role))
      return role;
  llvm::reportFatalInternalError("an entry point has a port with the unknown role " + Twine(name));
}

template <typename Description>
void describeTensor(Type type, Description &description) {
  auto tensor = cast<RankedTensorType>(type);
  description.shape = tensor.getShape().vec();
  if (tensor.getElementType().isF32())
    description.type = schema::ElementType::F32;
  else if (tensor.getElementType().isInteger(1))
    description.type = schema::ElementType::Bool;
  else
    description.type = schema::ElementType::I32;
}

std::vector<std::unique_ptr<schema::PortT>> describePorts(ArrayRef<Type> types,
                                                          ArrayAttr allAttributes) {
  std::vector<std::unique_ptr<schema::PortT>> ports;
  for (auto [index, type] : llvm::enumerate(types)) {
    auto attributes = cast<DictionaryAttr>(allAttributes[index]);
    if (!attributes.contains(vt::kStateAttr))
      ports.push_back(std::make_unique<schema::PortT>(describePort(type, attributes)));
  }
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
  for (BlockArgument argument : function.getArguments()) {
    if (!argument.use_empty())
      continue;
    // The batch's ports stay, as the runtime learns shapes from them.
    DictionaryAttr attributes = function.getArgAttrDict(argument.getArgNumber());
    unread[argument.getArgNumber()] =
        attributes.contains(vt::kStateAttr) || roleIn(attributes) > schema::Role::Target;
  }
  (void)function.eraseArguments(unread);
}

/// A function that returns its argument. Planning turns that into the copy between layouts.
void addTransfer(ModuleOp module, vt::StateOp state, bool imports) {
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  auto function = func::FuncOp::create(builder, state.getLoc(),
                                       ((imports ? kImport : kExport) + state.getName()).str(),
                                       builder.getFunctionType(state.getType(), state.getType()));
  NamedAttribute inside(vt::kStateAttr, state.getNameAttr());
  NamedAttribute outside(vt::kRoleAttr, builder.getStringAttr("state_value"));
  function.setArgAttrs(0, ArrayRef(imports ? outside : inside));
  function.setResultAttrs(0, ArrayRef(imports ? inside : outside));
  builder.setInsertionPointToStart(function.addEntryBlock());
  func::ReturnOp::create(builder, state.getLoc(), function.getArgument(0));
}

} // namespace

schema::PortT describePort(Type type, DictionaryAttr attributes) {
  schema::PortT port;
  port.role = roleIn(attributes);
  if (auto name = attributes.getAs<StringAttr>(vt::kNameAttr))
    port.name = name.str();
  describeTensor(type, port);
  return port;
}

void completeEntryPoints(ModuleOp module) {
  for (func::FuncOp function : module.getOps<func::FuncOp>())
    dropUnreadArguments(function);
  for (vt::StateOp state : llvm::to_vector(module.getOps<vt::StateOp>())) {
    addTransfer(module, state, /*imports=*/true);
    addTransfer(module, state, /*imports=*/false);
  }
}

void describeInterface(ModuleOp planned, schema::ManifestT &manifest) {
  llvm::StringMap<uint32_t> entryNumbers;
  for (func::FuncOp function : planned.getOps<func::FuncOp>()) {
    entryNumbers[function.getName()] = manifest.entries.size();
    schema::EntryT &entry = *manifest.entries.emplace_back(std::make_unique<schema::EntryT>());
    entry.name = function.getName().str();
    entry.inputs = describePorts(function.getArgumentTypes(), function.getAllArgAttrs());
    entry.outputs = describePorts(function.getResultTypes(), function.getAllResultAttrs());
    entry.flops = schedule::flopsOf(function);
    entry.treats_rows_alike = function->hasAttr(vt::kRowsAlikeAttr);
    if (auto rows = function->getAttrOfType<IntegerAttr>(tiling::kRowsInShareAttr))
      entry.rows_in_share = rows.getInt();
  }
  for (vt::StateOp state : planned.getOps<vt::StateOp>()) {
    auto &tensor = *manifest.state.emplace_back(std::make_unique<schema::StateTensorT>());
    tensor.name = state.getName().str();
    tensor.kind = kindOf(state);
    describeTensor(state.getType(), tensor);
    tensor.import_entry = entryNumbers.at((kImport + tensor.name).str());
    tensor.export_entry = entryNumbers.at((kExport + tensor.name).str());
  }
}

void describeStateLayouts(ModuleOp planned, schema::VariantT &variant) {
  for (vt::StateOp state : planned.getOps<vt::StateOp>()) {
    auto &layout = *variant.state_layouts.emplace_back(std::make_unique<schema::StateLayoutT>());
    schedule::Storage storage = schedule::storageOf(cast<RankedTensorType>(state.getType()));
    layout.offset = state->getAttrOfType<IntegerAttr>(schedule::kOffsetAttr).getInt();
    layout.axis = storage.panelWidth == 0 ? -1 : storage.innermostAxis;
    layout.width = storage.panelWidth;
    layout.stride = storage.panelStride;
  }
}

std::string serialize(const schema::ManifestT &manifest) {
  flatbuffers::FlatBufferBuilder builder;
  schema::FinishManifestBuffer(builder, schema::Manifest::Pack(builder, &manifest));
  return {reinterpret_cast<const char *>(builder.GetBufferPointer()), builder.GetSize()};
}

} // namespace voltaic::pipeline
