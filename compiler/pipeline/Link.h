// Links the variants' object files and the manifest into one shared object.
#pragma once

#include "compiler/schedule/Target.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/Error.h>

namespace voltaic::pipeline {

/// An object file that defines the query symbol and the `voltaic_library_v1_t` behind it.
std::string buildLibraryObject(llvm::ArrayRef<schedule::Target> variants, size_t entryCount,
                               llvm::StringRef manifest);

/// Links with LLD, in this process.
llvm::Expected<std::string> linkSharedObject(llvm::ArrayRef<std::string> objects);

} // namespace voltaic::pipeline
