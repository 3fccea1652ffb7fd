#include "compiler/transforms/Fold.h"

#include "compiler/math/Composites.h"

namespace voltaic::vt {

float foldElementwise(Elementwise kind, llvm::ArrayRef<float> operands) {
  return reference::applyElementwise(kind, llvm::to_vector_of<reference::Scalar>(operands))
      .asFloat();
}

} // namespace voltaic::vt
