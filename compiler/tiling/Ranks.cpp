// A rank computes the chains that begin in its rows, and for that also a few rows of the next rank.
// Where that would be too many, the ranks exchange the sum's operands, and each computes all of it.
#include "compiler/tiling/Ranks.h"

#include "compiler/ir/DType.h"
#include "compiler/ir/GraphPass.h"
#include "compiler/tiling/SlicedRegion.h"
#include "compiler/tiling/TermLists.h"
#include "runtime/support/Bytes.h"
#include "runtime/support/Counted.h"

#include <llvm/ADT/BitVector.h>

#include <numeric>
#include <variant>

using namespace mlir;

namespace voltaic::tiling {
namespace {

using llvm::divideCeilSigned;
using vt::Elementwise;
using vt::kChainLength;

struct Sharding {
  int64_t ranks;
  /// The rows of each rank. The last rank may have fewer.
  int64_t rows;
  /// The rows of the next rank that each rank also computes.
  int64_t overlap;
};

/// The rows beyond its own that a rank needs to end its last chain of `sum`.
int64_t overlapOf(const Sum &sum, int64_t count, int64_t rows) {
  int64_t each = sum.terms / count;
  int64_t most = 0;
  for (int64_t end = rows; end < count; end += rows) {
    int64_t chainEnd =
        std::min(divideCeilSigned(end * each, kChainLength) * kChainLength, sum.terms);
    most = std::max(most, divideCeilSigned(chainEnd, each) - end);
  }
  return most;
}

double multiplyAddsOf(Operation &op) {
  if (auto product = dyn_cast<vt::ContractOp>(op))
    return static_cast<double>(llvm::product_of(product.getLoopSizes()));
  auto scan = dyn_cast<vt::ScanOp>(op);
  return scan ? static_cast<double>(scan.getLength()) *
                    llvm::sum_of(llvm::map_range(scan.getBody().front(), multiplyAddsOf))
              : 0;
}

/// Chooses the sharding that costs one rank the fewest multiply-adds.
Sharding chooseSharding(const SlicedRegion &region, Block &block, int64_t ranks) {
  // Sending one element to another process takes about as long as so many multiply-adds.
  constexpr double kCostOfSending = 128;
  double all = llvm::sum_of(llvm::map_range(block, multiplyAddsOf), 1.0);
  auto costOf = [&](const Sharding &sharding) {
    double fraction = static_cast<double>(sharding.rows + sharding.overlap) / region.count;
    double cost = all * fraction;
    for (const Sum &sum : region.sums)
      cost += overlapOf(sum, region.count, sharding.rows) > sharding.overlap
                  ? multiplyAddsOf(*sum.op) * (1 - fraction) +
                        kCostOfSending * region.elementsBefore(sum)
                  : 2 * kCostOfSending * vt::typeOf(sum.result()).getNumElements();
    return cost;
  };
  Sharding best{ranks, divideCeilSigned(region.count, ranks), 0};
  // Slightly uneven shards may end where the chains do.
  for (int64_t grain = 1, even = best.rows; grain <= kChainLength; grain *= 2) {
    int64_t rows = divideCeilSigned(even, grain) * grain;
    for (const Sum &sum : region.sums)
      if (Sharding other{ranks, rows, overlapOf(sum, region.count, rows)};
          rows * (ranks - 1) < region.count && costOf(other) < costOf(best))
        best = other;
  }
  return best;
}

Value addInput(func::FuncOp entry, Type type, schema::Role role) {
  (void)entry.insertArgument(entry.getNumArguments(), type,
                             vt::portAttributes(entry.getContext(), role), entry.getLoc());
  return entry.getArguments().back();
}

/// Copies captured views into the body. Outside they would be stored, but a sum reads through them.
void moveViewsInside(vt::ScanOp scan) {
  SmallVector<Operation *> readers(llvm::make_pointer_range(scan.getBody().front()));
  while (!readers.empty()) {
    Operation *reader = readers.pop_back_val();
    for (OpOperand &use : reader->getOpOperands()) {
      auto argument = dyn_cast<BlockArgument>(use.get());
      Operation *view = argument && !scan.isSequence(argument.getArgNumber())
                            ? scan.getOperand(argument.getArgNumber()).getDefiningOp()
                            : nullptr;
      if (!isView(view))
        continue;
      Operation *copy = readers.emplace_back(OpBuilder(reader).clone(*view));
      copy->setOperand(0, vt::capture(scan, view->getOperand(0)));
      use.set(copy->getResult(0));
    }
  }
}

/// The number of terms in the rank's rows that end a chain of the rank before.
Value skippedTerms(IntBuilder n, const Terms &terms) {
  return n(Elementwise::And, n(Elementwise::Sub, n(0), terms.earlier), kChainLength - 1);
}

/// The results of the chains of an int8 product that may begin in the rank's rows. They are one
/// product, so that each block is quantized once.
Value int8Chains(const Sum &sum, Slicer &slicer, int64_t rows) {
  vt::GraphBuilder builder(sum.op);
  IntBuilder n(builder);
  Terms terms(builder, sum, slicer);
  int64_t own = sum.terms / slicer.count * rows;
  const vt::Shape shape{divideCeilSigned(own, kChainLength), kChainLength};
  Value begin = n(Elementwise::Add, n(Elementwise::Mul, builder.iota(shape, 0), kChainLength),
                  skippedTerms(n, terms));
  Value places = n(Elementwise::Add, begin, builder.iota(shape, 1));
  Value counts =
      n(Elementwise::And, n(Elementwise::Lt, begin, own), n(Elementwise::Lt, places, terms.live));
  return multiplyChains(builder, sum, listTerms(builder, sum, terms.factors),
                        builder.apply(Elementwise::Select, {counts, places, n(-1)}));
}

/// Builds an open scan with one iteration for each chain that may begin in the rank's rows.
vt::OpenScan openChains(const Sum &sum, Slicer &slicer, int64_t rows) {
  vt::GraphBuilder builder(sum.op);
  IntBuilder n(builder);
  Terms terms(builder, sum, slicer);
  int64_t own = sum.terms / slicer.count * rows;
  vt::OpenScan open;
  open.length = divideCeilSigned(own, kChainLength);
  open.sequences = {builder.iota(open.length, 0)};
  open.items = {vt::placeholder(builder, slicer.first.getType())};
  Value begin =
      n(Elementwise::Add, skippedTerms(n, terms), n(Elementwise::Mul, open.items[0], kChainLength));
  Value end = builder.apply(Elementwise::Select, {n(Elementwise::Lt, begin, own),
                                                  n(Elementwise::Add, begin, kChainLength), begin});
  open.outputs = {
      terms.add(begin, end, {}, {own / open.length, std::gcd(own, kChainLength), true, {}})};
  return open;
}

void dropUnreadInputs(func::FuncOp entry) {
  vt::eraseDeadOps(entry.front());
  llvm::BitVector unread(entry.getNumArguments());
  for (BlockArgument argument : entry.getArguments())
    unread[argument.getArgNumber()] = argument.use_empty();
  (void)entry.eraseArguments(unread);
}

/// Leaves in `region` what crosses from the shard to the update.
void settle(SlicedRegion &region, const Sharding &sharding) {
  region.settle([&](const Sum &sum) {
    // The gradient of a large table is far larger than the rows that it is summed from.
    const bool isSparse = isa<vt::ScatterAddOp>(sum.op) &&
                          region.elementsBefore(sum) <= vt::typeOf(sum.result()).getNumElements();
    return isSparse || overlapOf(sum, region.count, sharding.rows) > sharding.overlap;
  });
}

void becomeShard(func::FuncOp entry, const Sharding &sharding) {
  SlicedRegion region = findBatchRegion(entry);
  settle(region, sharding);
  Block &block = entry.front();
  vt::GraphBuilder builder(entry.getLoc(), block.getTerminator());
  Value first =
      addInput(entry, RankedTensorType::get({}, builder.getI32Type()), schema::Role::FirstRow);
  Slicer slicer(region.count, sharding.rows + sharding.overlap, first, region.ops);
  Operation *results = block.getTerminator();

  SmallVector<Value> outputs;
  DenseSet<std::pair<Value, int64_t>> shared;
  for (auto [use, axis] : region.barriers)
    if (shared.insert({use->get(), axis}).second) {
      int64_t own = vt::shapeOf(use->get())[axis] / region.count * sharding.rows;
      Value rows = builder.moveAxis(slicer.slice(use->get(), axis), axis, 0);
      outputs.push_back(builder.slice(rows, 0, 0, own));
    }
  SmallVector<DictionaryAttr> roles(
      outputs.size(), vt::portAttributes(entry.getContext(), schema::Role::SharedRows));
  std::vector<std::variant<Value, vt::OpenScan>> chains;
  for (const Sum &sum : region.sums)
    if (sum.isInt8())
      chains.emplace_back(int8Chains(sum, slicer, sharding.rows));
    else
      chains.emplace_back(openChains(sum, slicer, sharding.rows));
  results->setOperands(outputs);
  slicer.finish();
  for (auto [sum, chain] : llvm::zip_equal(region.sums, chains)) {
    if (const auto *open = std::get_if<vt::OpenScan>(&chain)) {
      vt::GraphBuilder here(sum.op);
      vt::ScanOp scan = vt::closeScan(here, *open);
      moveViewsInside(scan);
      chain = Value(scan.getResult(0));
    }
    results->insertOperands(results->getNumOperands(), std::get<Value>(chain));
    roles.push_back(vt::portAttributes(entry.getContext(), schema::Role::Chains));
  }
  entry.setType(builder.getFunctionType(entry.getArgumentTypes(), results->getOperandTypes()));
  entry.setAllResultAttrs(roles);
  dropUnreadInputs(entry);
}

/// Returns how many bytes the update receives as the shards' rows, and how many as totals.
std::pair<int64_t, int64_t> becomeUpdate(func::FuncOp entry, const SlicedRegion &region,
                                         const Sharding &sharding) {
  std::pair<int64_t, int64_t> received;
  vt::GraphBuilder builder(entry.getLoc(), &entry.front(), entry.front().begin());
  DenseMap<std::pair<Value, int64_t>, Value> shared;
  for (auto [use, axis] : region.barriers) {
    Value &whole = shared[{use->get(), axis}];
    if (!whole) {
      vt::Shape shape(vt::shapeOf(use->get()));
      int64_t size = shape[axis];
      shape.erase(shape.begin() + axis);
      shape.insert(shape.begin(), size / region.count * sharding.rows * sharding.ranks);
      Value rows = addInput(entry, vt::typeOf(use->get()).clone(shape), schema::Role::SharedRows);
      whole = builder.moveAxis(builder.slice(rows, 0, 0, size), 0, axis);
      received.first += vt::denseBytesOf(rows.getType());
    }
    use->set(whole);
  }
  for (const Sum &sum : region.sums) {
    sum.result().replaceAllUsesWith(addInput(entry, sum.result().getType(), schema::Role::Chains));
    received.second += vt::denseBytesOf(sum.result().getType());
  }
  vt::eraseDeadOps(entry.front());
  return received;
}

LogicalResult requireShardable(func::FuncOp entry, int64_t ranks) {
  if (std::optional<vt::Cause> interaction = vt::causeOf(entry, vt::kInteractionAttr))
    return emitError(interaction->place)
           << "this " << interaction->how << ", so " << ranks
           << " ranks cannot each take some of them; compile without `--ranks`, or use a layer "
              "that treats each row alone, such as `groupnorm`";
  int64_t count = batchRowsOf(entry);
  if (!leavesRowsForAll(count, ranks))
    return emitError(entry.getLoc())
           << ranks << " ranks cannot share a batch of " << rt::counted(count, "row")
           << ", as the last would get none; make `batch` a multiple of " << ranks
           << ", or use fewer ranks";
  return success();
}

} // namespace

bool leavesRowsForAll(int64_t rows, int64_t ranks) {
  return divideCeilSigned(rows, ranks) * (ranks - 1) < rows;
}

FailureOr<schedule::AxisStrategy> shardAmongRanks(func::FuncOp entry, int64_t ranks) {
  if (failed(requireShardable(entry, ranks)))
    return failure();
  auto shard = cast<func::FuncOp>(OpBuilder(entry).clone(*entry));
  vt::setKey(shard, vt::keyOf(entry).shard());

  SlicedRegion region = findBatchRegion(entry);
  Sharding sharding = chooseSharding(region, entry.front(), ranks);
  int64_t rows = region.count;
  size_t sums = region.sums.size();
  settle(region, sharding);
  size_t chained = region.sums.size();
  auto [gathered, totals] = becomeUpdate(entry, region, sharding);
  becomeShard(shard, sharding);
  for (func::FuncOp half : {shard, entry})
    half->setDiscardableAttr(vt::kRowsInShardAttr, Builder(half).getI64IntegerAttr(sharding.rows));

  return schedule::AxisStrategy{
      "batch",
      "ranks",
      fmt::format("{} ranks of {}{}", ranks, rt::counted(sharding.rows, "row"),
                  sharding.overlap == 0
                      ? ""
                      : fmt::format(", and {} more to end their last chains", sharding.overlap)),
      fmt::format("of {} over the batch, {} pass {} of totals from rank to rank, and every rank "
                  "computes {}, whose chains span ranks; they gather {} of their rows' values",
                  rt::counted(static_cast<int64_t>(sums), "sum"), chained, rt::showBytes(totals),
                  sums - chained, rt::showBytes(gathered)),
      {{"rows", rows},
       {"ranks", ranks},
       {"rows_in_share", sharding.rows},
       {"overlapping_rows", sharding.overlap},
       {"total_bytes", totals},
       {"gathered_bytes", gathered}}};
}

} // namespace voltaic::tiling
