#include "compiler/schedule/OneDnn.h"

#include "compiler/schedule/Storage.h"

using namespace mlir;

namespace voltaic::schedule {
namespace {

using schema::OneDnnKind;

constexpr size_t kResult = 2;
constexpr size_t kMaxSpatialAxes = 3;

/// A loop, with its strides in the two factors and the result. The default stands for no loop.
struct Loop {
  int64_t size = 1;
  std::array<int64_t, 3> strides = {};
  int64_t number = vt::kNoLoop;

  bool runsIn(size_t tensor) const { return strides[tensor] != 0; }
  bool isSummed() const { return !runsIn(kResult); }
};

/// A sliding window: two loops that move along one axis of a convolution's image.
struct SlidingWindow {
  Loop parallel;
  Loop summed;
  int64_t axisStride = 1;
};

struct Contraction {
  /// The loops that belong to no sliding window, in order.
  SmallVector<Loop> loops;
  SmallVector<SlidingWindow> slides;
  /// The factor that the slides run in.
  size_t image = 0;
  std::array<int64_t, 3> starts = {};
  bool stopsAtLiveRows = false;
  int64_t firstSummed = 0;
};

std::optional<Contraction> analyse(vt::GroupOp group) {
  SmallVector<vt::Access> accesses = group.getAccesses();
  if (group.getTerms().size() != 2 || accesses.size() != 3)
    return std::nullopt;
  SmallVector<int64_t> sizes = group.getLoopSizes();
  SmallVector<Loop> loops;
  for (auto [number, size] : llvm::enumerate(sizes))
    loops.push_back({size, {}, static_cast<int64_t>(number)});
  Contraction result;
  result.stopsAtLiveRows = group.getLive() != nullptr;
  result.firstSummed = std::ssize(group.getSizes());
  for (auto [tensor, access] : llvm::enumerate(accesses)) {
    if (!llvm::all_of(access.indices, vt::isLinear) ||
        !vt::staysInside(access.indices, sizes, vt::shapeOf(access.tensor)))
      return std::nullopt;
    for (auto [index, stride] :
         llvm::zip_equal(access.indices, storageOf(vt::typeOf(access.tensor)).strides)) {
      vt::LinearIndex linear(index, sizes.size());
      result.starts[tensor] += linear.start * stride;
      SmallVector<Loop> moving;
      for (Loop &loop : loops)
        if (int64_t step = linear.steps[loop.number]; step != 0 && loop.size > 1) {
          if (loop.runsIn(tensor))
            return std::nullopt;
          loop.strides[tensor] = step * stride;
          moving.push_back(loop);
        }
      if (moving.size() > 2 || (moving.size() == 1 && moving[0].strides[tensor] != stride) ||
          (moving.size() == 2 && !result.slides.empty() && result.image != tensor))
        return std::nullopt;
      if (moving.size() == 2) {
        result.image = tensor;
        result.slides.push_back({moving[0], moving[1], stride});
      }
    }
  }
  for (SlidingWindow &slide : result.slides) {
    for (Loop *loop : {&slide.parallel, &slide.summed})
      *loop = std::exchange(loops[loop->number], {});
    if (slide.parallel.isSummed() || slide.parallel.runsIn(1 - result.image) ||
        !slide.summed.isSummed() || !slide.summed.runsIn(1 - result.image))
      return std::nullopt;
  }
  result.loops = llvm::filter_to_vector(loops, [](const Loop &loop) { return loop.size > 1; });
  // A factor that is broadcast along a loop can leave that loop in one tensor alone.
  if (llvm::any_of(result.loops, [](const Loop &loop) { return llvm::count(loop.strides, 0) > 1; }))
    return std::nullopt;
  return result;
}

/// Collapses two loops into one, if they are contiguous in every tensor.
std::optional<Loop> join(const Loop &outer, const Loop &inner) {
  for (auto [far, near] : llvm::zip_equal(outer.strides, inner.strides))
    if (far != near * inner.size)
      return std::nullopt;
  return Loop{outer.size * inner.size, inner.strides, outer.number};
}

/// Appends `tensor` to the call's operands. The caller adds its axes.
schema::StridedViewT &addOperand(OneDnnCall &call, const Contraction &contraction, size_t tensor) {
  call.pointers[call.description.operands.size()] = {tensor, contraction.starts[tensor]};
  return *call.description.operands.emplace_back(std::make_unique<schema::StridedViewT>());
}

void addAxis(schema::StridedViewT &view, int64_t size, int64_t stride) {
  view.shape.push_back(stride == 0 ? 1 : size);
  view.strides.push_back(stride);
}

std::optional<OneDnnCall> asMatmul(const Contraction &contraction) {
  SmallVector<Loop> loops;
  for (const Loop &loop : contraction.loops) {
    std::optional<Loop> joined = loops.empty() ? std::nullopt : join(loops.back(), loop);
    (joined ? loops.back() : loops.emplace_back()) = joined.value_or(loop);
  }
  auto takeLast = [&](auto fits) {
    auto found = llvm::find_if(llvm::reverse(loops), fits);
    if (found == loops.rend())
      return Loop{};
    Loop loop = *found;
    loops.erase(std::next(found).base());
    return loop;
  };
  Loop terms = takeLast([](const Loop &loop) { return loop.isSummed(); });
  if (!contraction.slides.empty() || (!loops.empty() && loops.back().isSummed()) ||
      (contraction.stopsAtLiveRows && terms.number != contraction.firstSummed))
    return std::nullopt;
  // The result's innermost loop makes the columns, which decides the factors' order.
  size_t right = loops.empty() || loops.back().runsIn(1) ? 1 : 0;
  size_t left = 1 - right;
  if (!loops.empty() && loops.back().runsIn(left))
    return std::nullopt;
  Loop columns = takeLast([](const Loop &) { return true; });
  Loop rows = takeLast([&](const Loop &loop) { return !loop.runsIn(right); });

  OneDnnCall call;
  call.description.kind = OneDnnKind::Matmul;
  call.sumLength = terms.size;
  for (auto [tensor, down, across] :
       {std::tuple(left, rows, terms), {right, terms, columns}, {kResult, rows, columns}}) {
    schema::StridedViewT &view = addOperand(call, contraction, tensor);
    for (const Loop &loop :
         llvm::concat<const Loop>(ArrayRef(loops), ArrayRef<Loop>({down, across})))
      addAxis(view, loop.size, loop.strides[tensor]);
  }
  return call;
}

/// Finds the role of each loop in a convolution, or in one of its two gradients.
class Convolution {
public:
  explicit Convolution(const Contraction &contraction)
      : contraction(contraction), image(contraction.image) {
    int64_t parallelPlaces = 1;
    int64_t summedPlaces = 1;
    for (const SlidingWindow &slide : contraction.slides) {
      parallelPlaces *= slide.parallel.size;
      summedPlaces *= slide.summed.size;
    }
    givesFilter =
        contraction.stopsAtLiveRows || contraction.slides.empty() || summedPlaces > parallelPlaces;
    filter = givesFilter ? kResult : 1 - image;
    output = givesFilter ? 1 - image : kResult;
  }

  std::optional<OneDnnCall> describe() {
    if (!sortLoops() || axes.empty() || axes.size() > kMaxSpatialAxes ||
        (contraction.stopsAtLiveRows && batch.number != contraction.firstSummed))
      return std::nullopt;
    flips = llvm::any_of(axes, [&](const Axis &axis) { return axis.tap.strides[image] < 0; });
    OneDnnCall call;
    schema::OneDnnCallT &description = call.description;
    description.kind = givesFilter ? OneDnnKind::ConvolutionWeightGradient
                       : flips     ? OneDnnKind::ConvolutionDataGradient
                                   : OneDnnKind::Convolution;
    call.sumLength = givesFilter ? batch.size : 1;
    for (size_t tensor : {image, 1 - image, kResult}) {
      schema::StridedViewT &view = addOperand(call, contraction, tensor);
      if (tensor == filter)
        addFilterAxes(view);
      else if (!addActivationAxes(view, tensor))
        return std::nullopt;
    }
    for (const Axis &axis : axes) {
      int64_t step = axis.place.size == 1 ? 1 : axis.place.strides[image] / axis.imageStride;
      if (step < 1 || (flips && (givesFilter || step > 1 || axis.tap.strides[image] > 0)))
        return std::nullopt;
      int64_t dilation = std::max<int64_t>(std::abs(axis.tap.strides[image]) / axis.imageStride, 1);
      // The image has its padding written out. A data gradient reads it from the far tap back.
      int64_t padding = flips ? (axis.tap.size - 1) * dilation : 0;
      call.pointers[0].start -= padding * axis.imageStride;
      description.strides.push_back(step);
      description.dilations.push_back(dilation);
      description.padding_before.push_back(padding);
      description.padding_after.push_back(padding);
    }
    return call;
  }

private:
  struct Axis {
    Loop place;
    Loop tap;
    int64_t imageStride;
  };

  bool sortLoops() {
    for (const SlidingWindow &slide : contraction.slides)
      axes.push_back({givesFilter ? slide.summed : slide.parallel,
                      givesFilter ? slide.parallel : slide.summed, slide.axisStride});
    for (const Loop &loop : contraction.loops) {
      Loop &part = !loop.runsIn(filter)   ? batch
                   : !loop.runsIn(output) ? inputs
                   : !loop.runsIn(image)  ? outputs
                                          : groups;
      if (part.size == 1)
        part = loop;
      else if (&part == &batch)
        axes.push_back({loop, {}, loop.strides[image]});
      else if (std::optional<Loop> joined = join(part, loop))
        part = *joined;
      else
        return false;
    }
    llvm::sort(axes, [](const Axis &a, const Axis &b) { return a.imageStride > b.imageStride; });
    return true;
  }

  void addFilterAxes(schema::StridedViewT &view) const {
    if (groups.size > 1)
      addAxis(view, groups.size, groups.strides[filter]);
    for (const Loop &channels : {flips ? inputs : outputs, flips ? outputs : inputs})
      addAxis(view, channels.size, channels.strides[filter]);
    for (const Axis &axis : axes)
      addAxis(view, axis.tap.size, axis.tap.strides[filter]);
  }

  /// Fails unless the groups' channels lie as one axis.
  bool addActivationAxes(schema::StridedViewT &view, size_t tensor) const {
    const Loop &channels = tensor == image ? inputs : outputs;
    int64_t stride = (channels.size > 1 ? channels : groups).strides[tensor];
    addAxis(view, batch.size, batch.strides[tensor]);
    addAxis(view, groups.size * channels.size, stride);
    for (const Axis &axis : axes) {
      int64_t span = (axis.place.size - 1) * axis.place.strides[image] +
                     (axis.tap.size - 1) * std::abs(axis.tap.strides[image]);
      if (tensor == image)
        addAxis(view, span / axis.imageStride + 1, axis.imageStride);
      else
        addAxis(view, axis.place.size, axis.place.strides[tensor]);
    }
    return groups.size == 1 || groups.strides[tensor] == channels.size * stride;
  }

  const Contraction &contraction;
  bool givesFilter = false;
  bool flips = false;
  /// The positions of the convolution's tensors among the two factors and the result.
  size_t image, filter = 0, output = 0;
  Loop batch, groups, inputs, outputs;
  SmallVector<Axis> axes;
};

} // namespace

void requestLibraryCalls(ModuleOp optimized) {
  optimized.walk<WalkOrder::PreOrder>([](Operation *op) {
    if (auto scan = dyn_cast<vt::ScanOp>(op); scan && scan.getCarriedCount() == 0)
      return WalkResult::skip();
    if (auto product = dyn_cast<vt::ContractOp>(op); product && !product.getInt8())
      op->setDiscardableAttr(vt::kLibraryAttr, UnitAttr::get(op->getContext()));
    return WalkResult::advance();
  });
}

std::optional<OneDnnCall> describeForOneDnn(vt::GroupOp group) {
  std::optional<Contraction> contraction = analyse(group);
  if (!contraction)
    return std::nullopt;
  std::optional<OneDnnCall> call = asMatmul(*contraction);
  return call ? std::move(call) : Convolution(*contraction).describe();
}

} // namespace voltaic::schedule
