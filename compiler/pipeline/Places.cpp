#include "compiler/pipeline/Places.h"

#include "compiler/ir/Entries.h"

#include <llvm/Support/Path.h>

using namespace mlir;

namespace voltaic::pipeline {
namespace {

/// A line of this file is an index of `locations`.
constexpr llvm::StringLiteral kNumberedFile = "<numbered>";

/// Calls `visit` with each op and each argument of a block.
void forEachLocated(ModuleOp module, auto visit) {
  module.walk([&](Operation *op) {
    visit(*op);
    for (Region &region : op->getRegions())
      for (BlockArgument argument : region.getArguments())
        visit(argument);
  });
}

void forEachCheck(func::FuncOp entry, function_ref<void(unsigned, vt::PortAttr)> visit) {
  for (OpOperand &result : vt::returnedBy(entry))
    if (vt::hasRole(result, schema::isCheck))
      visit(result.getOperandNumber(), vt::portOf(result));
}

} // namespace

Places::Places(ModuleOp graph) : graph(graph) {
  forEachLocated(graph, [&](auto &located) { locations.push_back(located.getLoc()); });
  for (func::FuncOp entry : graph.getOps<func::FuncOp>())
    forEachCheck(entry, [&](unsigned, vt::PortAttr port) { messages.push_back(port.getName()); });
}

OwningOpRef<ModuleOp> Places::numberedCopy() const {
  OwningOpRef<ModuleOp> copy = ModuleOp(graph).clone();
  MLIRContext *context = copy->getContext();
  const auto file = StringAttr::get(context, kNumberedFile);
  unsigned line = 0;
  forEachLocated(*copy,
                 [&](auto &located) { located.setLoc(FileLineColLoc::get(file, line++, 0)); });
  size_t message = 0;
  for (func::FuncOp entry : copy->getOps<func::FuncOp>()) {
    SmallVector<DictionaryAttr> results;
    entry.getAllResultAttrs(results);
    forEachCheck(entry, [&](unsigned index, vt::PortAttr port) {
      results[index] = vt::portAttributes(context, port.getRole(), std::to_string(message++));
    });
    entry.setAllResultAttrs(results);
  }
  return copy;
}

Location Places::resolve(Location location) const {
  auto place = location->findInstanceOf<FileLineColLoc>();
  return place && place.getFilename() == kNumberedFile ? locations.at(place.getLine()) : location;
}

void Places::resolve(std::string &file, uint32_t &line) const {
  if (file != kNumberedFile)
    return;
  auto place = LocationAttr(locations.at(line)).findInstanceOf<FileLineColLoc>();
  file = place ? llvm::sys::path::filename(place.getFilename()).str() : "";
  line = place ? place.getLine() : 0;
}

void Places::resolve(std::vector<std::unique_ptr<schema::GpuCommandT>> &commands) const {
  for (const auto &command : commands) {
    resolve(command->file, command->line);
    resolve(command->body);
  }
}

void Places::resolve(schema::ManifestT &manifest) const {
  for (const auto &entry : manifest.entries) {
    for (const auto &port : entry->outputs)
      if (schema::isCheck(port->role))
        port->name = messages.at(std::stoul(port->name));
    if (entry->padding_obstacle.empty())
      continue;
    schema::EntryKey key = schema::keyOf(*entry);
    key.isShard = false;
    if (auto obstacle = vt::causeOf(vt::findEntry(graph, key), vt::kPaddingObstacleAttr))
      entry->padding_obstacle = obstacle->describe();
  }
  for (const auto &variant : manifest.variants)
    for (const auto &launch : variant->launches)
      resolve(launch->file, launch->line);
  if (manifest.gpu)
    for (const auto &entry : manifest.gpu->entries)
      resolve(entry->commands);
}

} // namespace voltaic::pipeline
