// Builds elementwise primitives from the scalar `arith` and `math` ops of a group's regions.
#pragma once

#include "compiler/ir/GraphBuilder.h"

#include <map>

namespace voltaic::schedule {

/// Whether `op` is elementwise and takes about one vector instruction, so that it may be repeated
/// to save memory. A copy is there to be stored, and so is not.
inline bool isCheapToRepeat(mlir::Operation *op) {
  auto each = llvm::dyn_cast_if_present<vt::ElementwiseOp>(op);
  return each && vt::isBasic(each.getKind()) && !llvm::isa<vt::DivOp, vt::SqrtOp, vt::CopyOp>(op);
}

class ScalarOpBuilder {
public:
  /// A composite kind is replaced by its definition in compiler/math.
  mlir::Value build(mlir::ImplicitLocOpBuilder &b, vt::Elementwise kind, mlir::ValueRange operands,
                    mlir::Type resultType);

private:
  /// A composite kind as a list of basic ones. Its values are the operands, and then the steps.
  struct Definition {
    Definition(vt::Elementwise kind, mlir::ValueRange operands);

    struct Step {
      /// If there is one, it is the step's value.
      mlir::TypedAttr constant;
      vt::Elementwise kind = {};
      llvm::SmallVector<unsigned, 3> operands;
      mlir::Type type;
    };
    std::vector<Step> steps;
    unsigned result;
  };

  /// The key is the kind, and whether its operands are floats.
  std::map<std::pair<vt::Elementwise, bool>, Definition> definitions;
  /// The values of the last Threefry. Its two words have the same steps, which they share.
  llvm::SmallVector<mlir::Value, 0> lastThreefry;
};

} // namespace voltaic::schedule
