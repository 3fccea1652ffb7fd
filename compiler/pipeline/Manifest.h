// What an artifact says of its entry points and state, read off the module.
#pragma once

#include "schema/manifest_generated.h"

#include <mlir/IR/BuiltinOps.h>

namespace voltaic::pipeline {

/// Of an entry point's argument or result that has a role.
schema::PortT describePort(mlir::Type type, mlir::DictionaryAttr attributes);

/// Drops the scalar inputs that an entry point does not read, and adds an import and an export
/// entry point for each state tensor.
void completeEntryPoints(mlir::ModuleOp module);

/// Fills in the entries and the state of a planned module.
void describeInterface(mlir::ModuleOp planned, schema::ManifestT &manifest);

void describeStateLayouts(mlir::ModuleOp planned, schema::VariantT &variant);

std::string serialize(const schema::ManifestT &manifest);

} // namespace voltaic::pipeline
