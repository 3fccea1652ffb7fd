#include "compiler/frontend/Dedup.h"

#include "compiler/autograd/Passes.h"

#include <llvm/Support/Path.h>

namespace voltaic::frontend {
namespace {

std::string placeOf(mlir::Location location) {
  auto place = location->findInstanceOf<mlir::FileLineColLoc>();
  return place ? fmt::format("{}:{}", llvm::sys::path::filename(place.getFilename()).str(),
                             place.getLine())
               : "the model";
}

std::vector<vt::ConstantOp> floatConstantsOf(mlir::func::FuncOp step) {
  std::vector<vt::ConstantOp> constants;
  step.walk([&](vt::ConstantOp constant) {
    if (vt::elementOf(constant).isF32() && constant.getValue().isSplat())
      constants.push_back(constant);
  });
  return constants;
}

/// `x.shape[0]` is a number like any other, and shows only in how two sizes of a step differ.
std::optional<mlir::Location> findUseOfSize(mlir::func::FuncOp step, mlir::func::FuncOp full) {
  for (auto [own, other] : llvm::zip(floatConstantsOf(step), floatConstantsOf(full)))
    if (own.getValue().getSplatValue<mlir::Attribute>() !=
        other.getValue().getSplatValue<mlir::Attribute>())
      return own.getLoc();
  return std::nullopt;
}

} // namespace

std::vector<int64_t> stepSizes(const schema::DatasetT &dataset, int64_t rowsPerStep) {
  // Each costs as much to compile as the first, and below these a step's time hardly falls.
  constexpr size_t kMostSizes = 5;
  constexpr int64_t kFewestRows = 4;
  std::vector<int64_t> sizes{rowsPerStep};
  while (dataset.dedup == schema::Dedup::Training && sizes.size() < kMostSizes &&
         sizes.back() >= 2 * kFewestRows)
    sizes.push_back((sizes.back() + 1) / 2);
  return sizes;
}

std::string describe(const vt::RowDifference &difference) {
  return fmt::format("{} {}", placeOf(difference.where), difference.how.str());
}

void requireCountable(mlir::func::FuncOp step, mlir::func::FuncOp full, lang::Span property) {
  auto refuse = [&](const std::string &reason, std::string_view remedy) {
    return Error("`dedup true` cannot let one row stand for its repeats, because {}", reason)
        .at(property)
        .help(fmt::format("remove `dedup true`, or {}", remedy));
  };
  if (auto interaction = vt::firstInteraction(step))
    throw refuse(fmt::format("the rows of a batch interact: {} {}", placeOf(interaction->place),
                             interaction->how.str()),
                 "what mixes rows, such as batch norm or a `record` of the batch");
  if (auto difference = vt::findRowDifference(step))
    throw refuse(describe(*difference),
                 "treat equal rows alike: no dropout, random `augment` or other noise");
  if (auto use = findUseOfSize(step, full))
    throw refuse(fmt::format("{} computes with the size of the batch", placeOf(*use)),
                 "leave the mean over the rows to the trainer");
}

} // namespace voltaic::frontend
