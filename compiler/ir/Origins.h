// What the front end tells the planner through locations, which leave a graph's hash as it is.
#pragma once

#include <mlir/Dialect/Func/IR/FuncOps.h>

#include <optional>

namespace voltaic::vt {

/// One call of a function that `vmap` has made.
struct MappedAxis {
  mlir::FileLineColLoc call;
  int64_t count;

  bool operator==(const MappedAxis &) const = default;
};

/// The location of an op that does for all cases what the op at `single` does for one.
inline mlir::Location mappedFrom(mlir::Location single, const MappedAxis &axis) {
  mlir::Builder builder(single.getContext());
  return mlir::FusedLoc::get(single.getContext(), {single, axis.call},
                             builder.getI64IntegerAttr(axis.count));
}

/// Outermost first, which is also their order among the axes of a result in the forward pass.
inline llvm::SmallVector<MappedAxis> mappedAxesAt(mlir::Location location) {
  llvm::SmallVector<MappedAxis> axes;
  while (auto mapped = llvm::dyn_cast<mlir::FusedLocWith<mlir::IntegerAttr>>(location)) {
    axes.push_back({llvm::cast<mlir::FileLineColLoc>(mapped.getLocations().back()),
                    mapped.getMetadata().getInt()});
    location = mapped.getLocations().front();
  }
  return axes;
}

} // namespace voltaic::vt
