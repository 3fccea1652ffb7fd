// Makes a contraction block-sparse if a factor is a constant pruned weight with enough zero blocks.
#include "compiler/ir/GraphPass.h"
#include "compiler/schedule/Copies.h"
#include "compiler/schedule/OneDnn.h"
#include "compiler/schedule/Passes.h"
#include "compiler/schedule/Storage.h"

#include <mlir/Dialect/Utils/IndexingUtils.h>

using namespace mlir;

namespace voltaic::schedule {

#define GEN_PASS_DEF_SKIPZEROSPASS
#include "compiler/schedule/Passes.h.inc"

namespace {

using vt::kBlockOutputs;

/// A weight with a greater fraction of nonzero blocks gained nothing from a sparse kernel on Zen 5.
constexpr double kMaxDensity = 0.75;

vt::ConstantOp prunedWeight(Value tensor) {
  vt::ConstantOp weight = weightBehind(tensor);
  return weight && weight->hasAttr(vt::kPrunedAttr) ? weight : vt::ConstantOp();
}

/// Zero terms still count towards a chain's length, so the sum has the bits of the dense one.
vt::SparseAttr findBlocks(vt::GroupOp group, const vt::Access &access, int64_t loop,
                          vt::ConstantOp weight) {
  SmallVector<int64_t> steps(group.getLoopSizes().size());
  for (auto [along, stride] :
       llvm::zip_equal(access.loops, computeStrides(vt::shapeOf(access.tensor))))
    if (along != vt::kNoLoop)
      steps[along] = stride;
  std::vector<int64_t> places;
  forEachOffset(group.getSummed(), ArrayRef(steps).drop_front(group.getSizes().size()), 0,
                [&](int64_t place) { places.push_back(place); });

  auto elements = cast<DenseElementsAttr>(weight.getValue()).getValues<float>();
  int64_t outputs = group.getSizes()[loop];
  std::vector<int32_t> starts, terms;
  std::vector<float> values;
  for (int64_t first = 0; first < outputs; first += kBlockOutputs)
    for (auto [term, place] : llvm::enumerate(places)) {
      if (term % vt::kChainLength == 0)
        starts.push_back(static_cast<int32_t>(terms.size()));
      std::array<float, kBlockOutputs> block{};
      for (int64_t lane : llvm::seq(std::min(kBlockOutputs, outputs - first)))
        block[lane] = elements[place + (first + lane) * steps[loop]];
      if (llvm::all_of(block, [](float value) { return value == 0; }))
        continue;
      terms.push_back(static_cast<int32_t>(term));
      llvm::append_range(values, block);
    }
  starts.push_back(static_cast<int32_t>(terms.size()));
  Builder b(group);
  return b.getAttr<vt::SparseAttr>(weight->getAttrOfType<StringAttr>(vt::kWeightAttr).getValue(),
                                   loop, b.getDenseI32ArrayAttr(starts),
                                   b.getDenseI32ArrayAttr(terms), b.getDenseF32ArrayAttr(values));
}

void removeTerm(vt::GroupOp group, unsigned position) {
  Block &term = group.getPrologue().front();
  auto builder = OpBuilder::atBlockBegin(&term);
  term.getArgument(position).replaceAllUsesWith(
      arith::ConstantOp::create(builder, group.getLoc(), builder.getF32FloatAttr(0)));
  term.eraseArgument(position);
  group.setTermLoopsAttr(builder.getArrayAttr(group.getTermLoops()[1 - position]));
  group.getTermsMutable().erase(position);
}

/// Returns nothing on success, and otherwise the reason why the group stays dense.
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
  vt::SparseAttr sparse = findBlocks(group, access, loop, weight);
  if (double density = group.getDensity(loop, sparse.getTerms().size()); density > kMaxDensity)
    return fmt::format(
        "{:.0f}% of its blocks of {} outputs are zero, and skipping pays from {:.0f}%",
        100 * (1 - density), kBlockOutputs, 100 * (1 - kMaxDensity));

  group.setSparseAttr(sparse);
  removeTerm(group, position);
  return {};
}

struct SkipZerosPass : impl::SkipZerosPassBase<SkipZerosPass> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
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
        group.setDenseBecause(reason);
    });
    if (changed)
      vt::eraseDeadOps(function.front());
  }
};

} // namespace

} // namespace voltaic::schedule
