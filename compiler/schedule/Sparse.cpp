#include "compiler/schedule/Sparse.h"

#include "compiler/ir/GraphPass.h"
#include "compiler/schedule/Passes.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/Utils/IndexingUtils.h>

using namespace mlir;

namespace voltaic::schedule {
namespace {

/// With more of its blocks kept, a weight gained nothing from a sparse kernel on Zen 5.
constexpr double kMostKeptShare = 0.75;

vt::ConstantOp prunedWeight(Value tensor) {
  vt::ConstantOp weight = weightBehind(tensor);
  return weight && weight->hasAttr(vt::kPrunedAttr) ? weight : vt::ConstantOp();
}

struct Blocks {
  std::vector<int32_t> starts;
  std::vector<int32_t> terms;
  std::vector<float> values;
};

/// A chain is 256 logical terms, whichever of them are left.
Blocks findBlocks(vt::GroupOp group, const vt::Access &access, int64_t loop,
                  DenseElementsAttr weight) {
  SmallVector<int64_t> steps(group.getLoopSizes().size());
  for (auto [along, stride] :
       llvm::zip_equal(access.loops, computeStrides(vt::shapeOf(access.tensor))))
    if (along != vt::kNoLoop)
      steps[along] = stride;
  SmallVector<int64_t> termStrides = computeStrides(group.getSummed());
  std::vector<int64_t> places;
  for (int64_t term : llvm::seq(ShapedType::getNumElements(group.getSummed())))
    places.push_back(linearize(delinearize(term, termStrides),
                               ArrayRef(steps).drop_front(group.getSizes().size())));

  auto elements = weight.getValues<float>();
  int64_t outputs = group.getSizes()[loop];
  Blocks blocks;
  for (int64_t first = 0; first < outputs; first += kBlockOutputs)
    for (auto [term, place] : llvm::enumerate(places)) {
      if (term % vt::kChainLength == 0)
        blocks.starts.push_back(static_cast<int32_t>(blocks.terms.size()));
      std::array<float, kBlockOutputs> block{};
      for (int64_t lane : llvm::seq(std::min(kBlockOutputs, outputs - first)))
        block[lane] = elements[place + (first + lane) * steps[loop]];
      if (llvm::all_of(block, [](float value) { return value == 0; }))
        continue;
      blocks.terms.push_back(static_cast<int32_t>(term));
      llvm::append_range(blocks.values, block);
    }
  blocks.starts.push_back(static_cast<int32_t>(blocks.terms.size()));
  return blocks;
}

double keptShareOf(vt::GroupOp group, int64_t loop, size_t blocks) {
  return static_cast<double>(blocks) /
         static_cast<double>(llvm::divideCeilSigned(group.getSizes()[loop], kBlockOutputs) *
                             ShapedType::getNumElements(group.getSummed()));
}

void removeTerm(vt::GroupOp group, unsigned position) {
  Block &term = group.getTerm().front();
  auto builder = OpBuilder::atBlockBegin(&term);
  term.getArgument(position).replaceAllUsesWith(
      arith::ConstantOp::create(builder, group.getLoc(), builder.getF32FloatAttr(0)));
  term.eraseArgument(position);
  group.setTermLoopsAttr(builder.getArrayAttr(group.getTermLoops()[1 - position]));
  group.getTermsMutable().erase(position);
}

/// Gives the reason if the group has to stay as it is.
std::string makeSparse(vt::GroupOp group, unsigned position, vt::ConstantOp weight) {
  if (callsLibrary(group))
    return "oneDNN computes it";
  SmallVector<vt::Access> accesses = group.getAccesses();
  const vt::Access &access = accesses[position];
  auto loops = llvm::filter_to_vector(llvm::seq(std::ssize(group.getSizes())),
                                      [&](int64_t loop) { return access.runsAlong(loop); });
  if (group.getLive() || !access.isPlain() || loops.size() > 1 ||
      (loops.size() == 1 && accesses[1 - position].runsAlong(loops.front())))
    return "its outputs do not all read the same inputs, as in a grouped convolution";
  if (loops.empty())
    return "it has only one output";
  int64_t loop = loops.front();
  Blocks blocks = findBlocks(group, access, loop, cast<DenseElementsAttr>(weight.getValue()));
  if (double kept = keptShareOf(group, loop, blocks.terms.size()); kept > kMostKeptShare)
    return fmt::format(
        "{:.0f}% of its blocks of {} outputs are zero, and skipping pays from {:.0f}%",
        100 * (1 - kept), kBlockOutputs, 100 * (1 - kMostKeptShare));

  Builder b(group);
  group->setDiscardableAttr(
      vt::kSparseAttr, b.getDictionaryAttr({{"loop", b.getI64IntegerAttr(loop)},
                                            {"name", weight->getAttr(vt::kWeightAttr)},
                                            {"starts", b.getDenseI32ArrayAttr(blocks.starts)},
                                            {"terms", b.getDenseI32ArrayAttr(blocks.terms)},
                                            {"values", b.getDenseF32ArrayAttr(blocks.values)}}));
  removeTerm(group, position);
  return {};
}

} // namespace

SparseFactor::SparseFactor(vt::GroupOp group) {
  auto fields = group->getAttrOfType<DictionaryAttr>(vt::kSparseAttr);
  name = fields.getAs<StringAttr>("name");
  loop = fields.getAs<IntegerAttr>("loop").getInt();
  starts = fields.getAs<DenseI32ArrayAttr>("starts");
  terms = fields.getAs<DenseI32ArrayAttr>("terms");
  values = fields.getAs<DenseF32ArrayAttr>("values");
  chains = (std::ssize(starts) - 1) / llvm::divideCeilSigned(group.getSizes()[loop], kBlockOutputs);
  keptShare = keptShareOf(group, loop, terms.size());
}

std::string whyNotSparse(vt::GroupOp group) {
  auto reason = group->getAttrOfType<StringAttr>(vt::kDenseAttr);
  return reason ? reason.str() : "";
}

void skipZeros(func::FuncOp function) {
  foldWeightCopies(function);
  bool changed = false;
  function.walk([&](vt::GroupOp group) {
    if (group.getKind() != vt::GroupKind::Contract || group.getTerms().size() != 2)
      return;
    unsigned position = prunedWeight(group.getTerms()[1]) ? 1 : 0;
    vt::ConstantOp weight = prunedWeight(group.getTerms()[position]);
    if (!weight)
      return;
    if (std::string reason = makeSparse(group, position, weight); reason.empty())
      changed = true;
    else
      group->setDiscardableAttr(vt::kDenseAttr, StringAttr::get(group.getContext(), reason));
  });
  if (changed)
    vt::eraseDeadOps(function.front());
}

} // namespace voltaic::schedule
