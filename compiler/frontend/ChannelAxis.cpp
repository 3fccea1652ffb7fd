// Finds the axis of a row whose channels `standardize` must keep apart.
#include "compiler/frontend/Preprocessing.h"

namespace voltaic::frontend {
namespace {

/// For each axis of a tensor, a bit for each axis of the input that runs along it.
using AxisBits = llvm::SmallVector<unsigned>;

AxisBits reshapedBits(const AxisBits &bits, llvm::ArrayRef<int64_t> from,
                      llvm::ArrayRef<int64_t> to) {
  AxisBits result(to.size());
  for (size_t axis = 0; axis < to.size(); ++axis) {
    const int64_t begin = llvm::product_of(to.take_front(axis));
    for (size_t source = 0; source < from.size(); ++source) {
      const int64_t sourceBegin = llvm::product_of(from.take_front(source));
      if (std::max(begin, sourceBegin) < std::min(begin * to[axis], sourceBegin * from[source]))
        result[axis] |= bits[source];
    }
  }
  return result;
}

/// Follows the input's axes up to the first product on each path.
class AxisWalk {
public:
  explicit AxisWalk(mlir::Value input) {
    AxisBits bits;
    for (int64_t axis : llvm::seq(vt::rankOf(input)))
      bits.push_back(1U << axis);
    reach(input, std::move(bits));
    while (!pending_.empty()) {
      auto [value, valueBits] = pending_.pop_back_val();
      for (mlir::OpOperand &use : value.getUses())
        follow(use, valueBits);
    }
  }

  /// The axes along which the same weights are applied, and those that are reduced.
  unsigned shared = 0, pooled = 0;

private:
  void reach(mlir::Value value, AxisBits bits) {
    if (seen_.insert(value).second)
      pending_.emplace_back(value, std::move(bits));
  }

  void follow(mlir::OpOperand &use, AxisBits bits) {
    mlir::Operation *user = use.getOwner();
    const unsigned operand = use.getOperandNumber();
    if (auto scan = llvm::dyn_cast<vt::ScanOp>(user)) {
      if (scan.isSequence(operand)) {
        shared |= bits.front();
        bits.erase(bits.begin());
      }
      return reach(scan.getBody().getArgument(operand), std::move(bits));
    }
    auto indexed = llvm::dyn_cast<vt::IndexedOp>(user);
    if (indexed && !llvm::isa<vt::GatherOp, vt::SpreadOp, vt::ScatterAddOp>(user))
      return followLoops(indexed, operand, bits);
    // Any other op is taken to keep the axes if it keeps the shape.
    if (user->getNumResults() == 1 && vt::shapeOf(user->getResult(0)) == vt::shapeOf(use.get()))
      reach(user->getResult(0), std::move(bits));
  }

  void followLoops(vt::IndexedOp op, unsigned operand, AxisBits bits) {
    vt::IterationSpace space = op.getIterationSpace();
    // An axis of size 1 still counts where it is stretched, though its index is then a constant.
    if (auto broadcast = llvm::dyn_cast<vt::BroadcastOp>(op.getOperation()))
      space.setLoops(0, broadcast.getAxes());
    const vt::IndexMap &map = space.operands[operand];
    if (map.isReshaped())
      bits = reshapedBits(bits, vt::shapeOf(map.tensor), map.shape);
    if (llvm::isa<vt::ContractOp>(op.getOperation())) {
      for (auto [index, axisBits] : llvm::zip_equal(map.indices, bits))
        if (!llvm::is_contained(space.operands[operand == 0 ? 1 : 0].indices, index))
          shared |= axisBits;
      return;
    }
    AxisBits next(space.parallelLoops);
    for (auto [index, axisBits] : llvm::zip_equal(map.indices, bits))
      for (size_t loop : llvm::seq(space.sizes.size()))
        if (index.isFunctionOfDim(loop))
          (loop < next.size() ? next[loop] : pooled) |= axisBits;
    reach(op->getResult(0), std::move(next));
  }

  llvm::SmallVector<std::pair<mlir::Value, AxisBits>> pending_;
  llvm::DenseSet<mlir::Value> seen_;
};

/// The axes of a row of `input` that may be its channels, judged by the operations that use it. A
/// model applies the same weights all along an axis of time or space, or pools over it.
vt::Shape possibleChannelAxes(mlir::Value input) {
  const AxisWalk walk(input);
  auto axesOutside = [&](unsigned bits) {
    vt::Shape axes;
    for (int64_t axis : llvm::seq<int64_t>(1, vt::rankOf(input)))
      if ((bits >> axis & 1U) == 0)
        axes.push_back(axis - 1);
    return axes;
  };
  // A layer norm reduces the channels too, so pooling decides only where the weights do not.
  vt::Shape unshared = axesOutside(walk.shared);
  vt::Shape unpooled = axesOutside(walk.shared | walk.pooled);
  return unshared.size() > 1 && !unpooled.empty() ? unpooled : unshared;
}

int64_t givenChannelAxis(const Choice &given, const schema::FieldT &input) {
  const int64_t rank = std::ssize(input.shape);
  const int64_t axis = given.integer() < 0 ? given.integer() + rank : given.integer() - 1;
  if (axis < 0 || axis >= rank)
    throw Error("`standardize_axis` is {}, but an input has rows of the shape {}, on the axes from "
                "1 to {}",
                given.integer(), showShape(input.shape), rank)
        .at(given.span);
  return axis;
}

int64_t foundChannelAxis(mlir::Value tensor, bool holdsIntegers, lang::Span dataset) {
  llvm::ArrayRef<int64_t> row = vt::shapeOf(tensor).drop_front();
  const int64_t usual = schema::statisticsAxis(row.size(), -1);
  const vt::Shape axes = possibleChannelAxes(tensor);
  if (axes.size() <= 1)
    return axes.empty() ? usual : axes.front();
  // The usual axis is safe for pictures, which have few channels, or none if they are grey.
  const bool isPlain = row.size() > 2 ? row.front() <= row.back()
                                      : holdsIntegers || llvm::is_contained(row, int64_t{1});
  if (isPlain && llvm::is_contained(axes, usual))
    return usual;
  throw Error("`standardize` gives each channel its own statistics, but the model does not show "
              "which axis of the rows {} has the channels",
              showShape(row))
      .at(dataset)
      .help(fmt::format("add `standardize_axis 1` for {} channels, or `standardize_axis -1` for {}",
                        row.front(), row.back()));
}

} // namespace

void Preprocessing::chooseAxes(const InstancePtr &model, const Dataset &dataset, int64_t rows,
                               schema::DatasetT &data, bool hadIntegers) {
  const bool areKnown = data.kind == schema::DatasetKind::Named || schema::hasWindows(data);
  if (dataset.standardizeAxis && (areKnown || !data.standardize))
    throw Error("`standardize_axis` needs `standardize true`, and rows that are no windows or "
                "pictures of a named set")
        .at(dataset.standardizeAxis->span);
  if (areKnown || !data.standardize)
    return;
  std::optional<Probe> uses;
  auto findUses = [&] {
    if (!uses)
      uses = probe(model, {schema::inputsOf(data), rows});
    return uses.has_value();
  };
  for (auto [index, input] : llvm::enumerate(data.inputs)) {
    if (input->type != DType::F32 || input->shape.size() < 2)
      continue;
    const int64_t usual = schema::statisticsAxis(input->shape.size(), -1);
    int64_t axis = usual;
    if (data.preprocessing && !data.preprocessing->statistics.empty())
      axis =
          schema::statisticsAxis(input->shape.size(), data.preprocessing->statistics[index]->axis);
    else if (dataset.standardizeAxis)
      axis = givenChannelAxis(*dataset.standardizeAxis, *input);
    else if (input->statistics_axis >= 0) // The host knows it from a run that has begun.
      axis = input->statistics_axis;
    else if (findUses())
      axis = foundChannelAxis(uses->inputs[index], index == 0 && hadIntegers, dataset.span);
    input->statistics_axis = axis == usual ? -1 : axis;
  }
}

} // namespace voltaic::frontend
