// Builds the manifest's description of the entry points and the state from a module.
#pragma once

#include "compiler/ir/Attributes.h"
#include "compiler/target/cuda/Emit.h"

#include <llvm/Support/Error.h>

namespace voltaic::pipeline {

schema::PortT describePort(mlir::Type type, vt::PortAttr attribute);

/// Drops the scalar inputs that an entry point does not read, and adds an import and an export
/// entry point for each state tensor.
void completeEntryPoints(mlir::ModuleOp module);

/// Lists the state's tensors, without their entries. No pass changes that list.
void describeState(mlir::ModuleOp module, schema::ManifestT &manifest);

/// Fills in the entries and the state of a planned module.
void describeInterface(mlir::ModuleOp planned, schema::ManifestT &manifest);

void describeStateLayouts(mlir::ModuleOp planned, schema::VariantT &variant);

/// Compiles `code` to PTX, and moves both that and its launch commands into the manifest.
llvm::Error addGpuCode(cuda::EmittedCode code, schema::ManifestT &manifest);

std::string serialize(const schema::ManifestT &manifest);

} // namespace voltaic::pipeline
