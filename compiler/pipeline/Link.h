// Links the variants' object files and the manifest into one shared object.
#pragma once

#include "compiler/schedule/Target.h"
#include "schema/manifest_generated.h"

#include <llvm/ADT/ArrayRef.h>
#include <llvm/Support/Error.h>

namespace voltaic::pipeline {

struct UnlinkedCode {
  UnlinkedCode(schema::ManifestT manifest, llvm::ArrayRef<std::string> objects);
  /// These convert from and to the bytes that a cache keeps.
  explicit UnlinkedCode(llvm::StringRef packed);
  std::string pack() const;

  schema::ManifestT manifest;
  /// The object files of all the variants.
  std::string archive;
};

/// Links with LLD, in this process, and returns the shared object.
llvm::Expected<std::string> linkLibrary(const UnlinkedCode &code,
                                        llvm::ArrayRef<schedule::Target> variants);

} // namespace voltaic::pipeline
