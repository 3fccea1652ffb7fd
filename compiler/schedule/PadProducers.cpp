#include "compiler/schedule/PadProducers.h"

#include "compiler/math/Scalar.h"
#include "compiler/schedule/OneDnn.h"
#include "compiler/schedule/Partition.h"
#include "compiler/transforms/Rewrites.h"

using namespace mlir;

namespace voltaic::schedule {
namespace {

class ProducerPadder {
public:
  explicit ProducerPadder(Block &block) : parts(partition(block)), readers(parts.nodes.size()) {
    for (const Node &node : parts.nodes)
      for (auto [position, read] : llvm::enumerate(node.reads))
        if (read.producer != kNone && parts.nodes[read.producer].group != node.group)
          readers[read.producer].push_back({&node, position});
  }

  void run() {
    // A later kernel goes first, so that its new reads are among the uses that an earlier one
    // moves.
    for (int image : llvm::reverse(llvm::seq<int>(parts.nodes.size()))) {
      auto *padding = llvm::find_if(readers[image], [&](Reader reader) { return pads(reader); });
      if (padding != readers[image].end() && hasKernelToItself(image) &&
          llvm::all_of(readers[image], canReadInside))
        pad(parts.nodes[image], *padding->node);
    }
  }

private:
  struct Reader {
    const Node *node;
    size_t position;
  };

  ArrayRef<Reader> readersOf(const Node &node) const { return readers[&node - parts.nodes.data()]; }

  /// Whether the reader is a copy that contractions need, and that puts zeros round all its source.
  bool pads(Reader reader) const {
    const Node &copy = *reader.node;
    if (!isa_and_present<vt::CopyOp>(copy.op) || !copy.op->use_empty())
      return false;
    const Read &read = copy.reads.front();
    if (vt::staysInside(read.indices, copy.shape, vt::shapeOf(read.source)) ||
        !isShift(read.indices, copy.shape))
      return false;
    for (auto [index, size] : llvm::zip_equal(read.indices, vt::shapeOf(read.source)))
      if (auto [lowest, highest] = vt::rangeOf(index, copy.shape); lowest > 0 || highest < size - 1)
        return false;
    return llvm::all_of(readersOf(copy), [](Reader user) {
      return isa_and_present<vt::ContractOp>(user.node->op) && !callsLibrary(user.node->op);
    });
  }

  bool hasKernelToItself(int image) const {
    return llvm::all_of(parts.groups[parts.nodes[image].group].nodes, [&](int index) {
      const Node &node = parts.nodes[index];
      return isa_and_present<vt::ElementwiseOp>(node.op) && !isa<vt::CopyOp>(node.op) &&
             (index == image || readers[index].empty());
    });
  }

  /// A contraction would copy the inside out again, unless its other factor is an image too.
  static bool canReadInside(Reader reader) {
    const Node &node = *reader.node;
    if (!isa_and_present<vt::ContractOp>(node.op))
      return isa_and_present<vt::ElementwiseOp, vt::ReduceOp>(node.op);
    if (reader.position > 1 || callsLibrary(node.op))
      return false;
    const Read &other = node.reads[1 - reader.position];
    return !vt::Access{other.source, other.indices, other.loops}.isPlain();
  }

  /// Runs the kernel of `image` at the points of `copy`. What it gives in the padding is arbitrary.
  Value recompute(vt::GraphBuilder &b, const Node &image, const Node &copy) const {
    const Group &group = parts.groups[image.group];
    vt::Indices ofGroupLoop(group.sizes.size());
    for (auto [loop, index] : llvm::zip_equal(image.groupLoops, copy.reads.front().indices))
      if (loop != vt::kNoLoop)
        ofGroupLoop[loop] = index;
    DenseMap<Value, Value> padded;
    for (int member : group.nodes) {
      const Node &node = parts.nodes[member];
      b.setOrigin(node.op);
      vt::Indices point =
          vt::compose(vt::indicesOf(node.groupLoops, b.getContext()), ofGroupLoop, copy.shape);
      auto operands = llvm::map_to_vector(node.reads, [&](const Read &read) {
        if (Value known = padded.lookup(read.source))
          return known;
        if (auto splat = reference::matchSplat(read.source))
          return reference::createSplat(b, *splat, copy.shape);
        return b.window(read.source, copy.shape, vt::compose(read.indices, point, copy.shape));
      });
      padded[node.op->getResult(0)] =
          vt::withOperands(b, cast<vt::ElementwiseOp>(node.op), operands);
    }
    return padded.at(image.op->getResult(0));
  }

  void pad(const Node &image, const Node &copy) const {
    vt::GraphBuilder b(image.op);
    const vt::Indices &inImage = copy.reads.front().indices;
    Value inside = vt::sinkWindow(b, b.boolConstant(true, image.shape), copy.shape, inImage);
    Value padded = b.apply(vt::Elementwise::Select,
                           {inside, recompute(b, image, copy), b.floatConstant(0, copy.shape)});

    vt::Indices inPadded(copy.shape.size(), b.getAffineConstantExpr(0));
    for (auto [axis, index] : llvm::enumerate(inImage)) {
      vt::LinearIndex linear(index, copy.shape.size());
      if (auto *step = llvm::find(linear.steps, 1); step != linear.steps.end())
        inPadded[step - linear.steps.begin()] = b.getAffineDimExpr(axis) - linear.start;
    }
    image.op->getResult(0).replaceAllUsesWith(b.window(padded, image.shape, inPadded));

    for (auto [node, position] : readersOf(copy)) {
      auto contract = cast<vt::ContractOp>(node->op);
      vt::Indices axisOfLoop(contract.getLoopSizes().size(), b.getAffineConstantExpr(0));
      for (auto [axis, loop] :
           llvm::enumerate(position == 0 ? contract.getLhsLoops() : contract.getRhsLoops()))
        axisOfLoop[loop] = b.getAffineDimExpr(axis);
      ArrayRef<int64_t> shape = vt::shapeOf(contract->getOperand(position));
      contract->setOperand(
          position,
          b.window(padded, shape, vt::compose(node->reads[position].indices, axisOfLoop, shape)));
    }
  }

  Partition parts;
  /// For each node, its reads by other groups.
  std::vector<SmallVector<Reader, 2>> readers;
};

/// Whether `tensor` is a view with padding.
bool showsPadding(Value tensor) {
  for (Operation *view = tensor.getDefiningOp();
       isa_and_present<vt::WindowOp, vt::TransposeOp, vt::BroadcastOp, vt::ReshapeOp>(view);
       view = view->getOperand(0).getDefiningOp())
    if (auto window = dyn_cast<vt::WindowOp>(view);
        window && !vt::staysInside(window.getMap().getResults(), vt::shapeOf(window),
                                   vt::shapeOf(view->getOperand(0))))
      return true;
  return false;
}

} // namespace

bool isShift(ArrayRef<AffineExpr> indices, ArrayRef<int64_t> sizes) {
  llvm::SmallDenseSet<int64_t> taken;
  return llvm::all_of(indices, [&](AffineExpr index) {
    if (!vt::isLinear(index))
      return false;
    vt::LinearIndex linear(index, sizes.size());
    int64_t moving = std::ssize(sizes) - llvm::count(linear.steps, 0);
    const auto *step = llvm::find(linear.steps, 1);
    return moving == 0 || (moving == 1 && step != linear.steps.end() &&
                           taken.insert(step - linear.steps.begin()).second);
  });
}

void padProducers(Block &block) {
  // Partitioning takes long, and only a convolution's image can gain.
  if (llvm::any_of(block.getOps<vt::ContractOp>(), [](vt::ContractOp contract) {
        return llvm::any_of(contract->getOperands(), showsPadding);
      }))
    ProducerPadder(block).run();
}

} // namespace voltaic::schedule
