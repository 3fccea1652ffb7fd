// A rank computes the chains that begin in its rows, and for that also a few rows of the next rank.
// Where that would be too many, the ranks exchange the sum's operands, and each computes all of it.
#include "compiler/tiling/Ranks.h"

#include "compiler/ir/GraphPass.h"
#include "compiler/tiling/Cuts.h"
#include "runtime/abi/Entries.h"
#include "runtime/support/Bytes.h"
#include "runtime/support/Counted.h"

#include <llvm/ADT/BitVector.h>

#include <numeric>

using namespace mlir;

namespace voltaic::tiling {
namespace {

using llvm::divideCeilSigned;
using vt::Elementwise;
using vt::kChainLength;

struct Sharing {
  int64_t ranks;
  /// Of each rank; the last may have fewer.
  int64_t rows;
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

double workOf(Operation &op) {
  if (auto scan = dyn_cast<vt::ScanOp>(op)) {
    double body = 0;
    for (Operation &inner : scan.getBody().front())
      body += workOf(inner);
    return static_cast<double>(scan.getLength()) * body;
  }
  auto product = dyn_cast<vt::ContractOp>(op);
  return product ? static_cast<double>(llvm::product_of(product.getLoopSizes())) : 0;
}

/// The least work for one rank, in multiply-adds.
Sharing chooseSharing(const Work &work, Block &block, int64_t ranks) {
  // A float takes about this long to reach another process.
  constexpr double kWorkOfSending = 128;
  double all = 1;
  for (Operation &op : block)
    all += workOf(op);
  auto costOf = [&](const Sharing &sharing) {
    double share = static_cast<double>(sharing.rows + sharing.overlap) / work.count;
    double cost = all * share;
    for (const Sum &sum : work.sums)
      cost += overlapOf(sum, work.count, sharing.rows) > sharing.overlap
                  ? workOf(*sum.op) * (1 - share) + kWorkOfSending * work.elementsBefore(sum)
                  : 2 * kWorkOfSending * vt::typeOf(sum.result()).getNumElements();
    return cost;
  };
  Sharing best{ranks, divideCeilSigned(work.count, ranks), 0};
  // Slightly uneven shares may end where the chains do.
  for (int64_t grain = 1, even = best.rows; grain <= kChainLength; grain *= 2) {
    int64_t rows = divideCeilSigned(even, grain) * grain;
    for (const Sum &sum : work.sums)
      if (Sharing other{ranks, rows, overlapOf(sum, work.count, rows)};
          rows * (ranks - 1) < work.count && costOf(other) < costOf(best))
        best = other;
  }
  return best;
}

Value addInput(func::FuncOp entry, Type type, schema::Role role) {
  (void)entry.insertArgument(entry.getNumArguments(), type,
                             vt::portAttributes(entry.getContext(), role), entry.getLoc());
  return entry.getArguments().back();
}

/// A view that a scan captures would have to be written out, though a sum can read through it.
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

/// A scan with one turn for each chain that may begin in the rank's rows, still open.
vt::OpenScan openChains(vt::GraphBuilder &builder, const Sum &sum, Slicer &slicer, int64_t rows) {
  Counter n(builder);
  Terms terms(builder, sum, slicer);
  int64_t own = sum.terms / slicer.count * rows;
  vt::OpenScan open;
  open.length = divideCeilSigned(own, kChainLength);
  open.sequences = {builder.iota(open.length, 0)};
  open.items = {vt::placeholder(builder, slicer.first.getType())};
  Value skipped = n(Elementwise::And, n(Elementwise::Sub, n(0), terms.earlier), kChainLength - 1);
  Value begin = n(Elementwise::Add, skipped, n(Elementwise::Mul, open.items[0], kChainLength));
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

/// Leaves in `work` what crosses from the share to the update.
void settle(Work &work, const Sharing &sharing) {
  work.settle(
      [&](const Sum &sum) { return overlapOf(sum, work.count, sharing.rows) > sharing.overlap; });
}

void becomeShare(func::FuncOp entry, const Sharing &sharing) {
  Work work = findBatchWork(entry);
  settle(work, sharing);
  Block &block = entry.front();
  vt::GraphBuilder builder(entry.getLoc(), block.getTerminator());
  Value first =
      addInput(entry, RankedTensorType::get({}, builder.getI32Type()), schema::Role::FirstRow);
  Slicer slicer(work.count, sharing.rows + sharing.overlap, first, work.ops);
  Operation *results = block.getTerminator();

  SmallVector<Value> outputs;
  DenseSet<std::pair<Value, int64_t>> shared;
  for (auto [use, axis] : work.cuts)
    if (shared.insert({use->get(), axis}).second) {
      int64_t own = vt::shapeOf(use->get())[axis] / work.count * sharing.rows;
      Value rows = builder.moveAxis(slicer.slice(use->get(), axis), axis, 0);
      outputs.push_back(builder.slice(rows, 0, 0, own));
    }
  SmallVector<DictionaryAttr> roles(
      outputs.size(), vt::portAttributes(entry.getContext(), schema::Role::SharedRows));
  std::vector<vt::OpenScan> chains;
  for (const Sum &sum : work.sums) {
    vt::GraphBuilder here(sum.op->getLoc(), sum.op);
    chains.push_back(openChains(here, sum, slicer, sharing.rows));
  }
  results->setOperands(outputs);
  slicer.finish();
  for (auto [sum, open] : llvm::zip_equal(work.sums, chains)) {
    vt::GraphBuilder here(sum.op->getLoc(), sum.op);
    vt::ScanOp scan = vt::closeScan(here, open);
    moveViewsInside(scan);
    results->insertOperands(results->getNumOperands(), scan.getResults());
    roles.push_back(vt::portAttributes(entry.getContext(), schema::Role::Chains));
  }
  entry.setType(builder.getFunctionType(entry.getArgumentTypes(), results->getOperandTypes()));
  entry.setAllResultAttrs(roles);
  dropUnreadInputs(entry);
}

/// Returns how many elements it receives from all shares' rows, and as totals.
std::pair<int64_t, int64_t> becomeUpdate(func::FuncOp entry, const Work &work,
                                         const Sharing &sharing) {
  std::pair<int64_t, int64_t> received;
  vt::GraphBuilder builder(entry.getLoc(), &entry.front(), entry.front().begin());
  DenseMap<std::pair<Value, int64_t>, Value> shared;
  for (auto [use, axis] : work.cuts) {
    Value &whole = shared[{use->get(), axis}];
    if (!whole) {
      vt::Shape shape(vt::shapeOf(use->get()));
      int64_t size = shape[axis];
      shape.erase(shape.begin() + axis);
      shape.insert(shape.begin(), size / work.count * sharing.rows * sharing.ranks);
      Value rows = addInput(entry, vt::typeOf(use->get()).clone(shape), schema::Role::SharedRows);
      whole = builder.moveAxis(builder.slice(rows, 0, 0, size), 0, axis);
      received.first += llvm::product_of(shape);
    }
    use->set(whole);
  }
  for (const Sum &sum : work.sums) {
    sum.result().replaceAllUsesWith(addInput(entry, sum.result().getType(), schema::Role::Chains));
    received.second += vt::typeOf(sum.result()).getNumElements();
  }
  vt::eraseDeadOps(entry.front());
  return received;
}

LogicalResult requireShareable(func::FuncOp entry, int64_t ranks) {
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

FailureOr<schedule::AxisStrategy> shareAmongRanks(func::FuncOp entry, int64_t ranks) {
  if (failed(requireShareable(entry, ranks)))
    return failure();
  auto share = cast<func::FuncOp>(OpBuilder(entry).clone(*entry));
  vt::setKey(share, vt::keyOf(entry).shard());

  Work work = findBatchWork(entry);
  Sharing sharing = chooseSharing(work, entry.front(), ranks);
  int64_t rows = work.count;
  size_t sums = work.sums.size();
  settle(work, sharing);
  size_t chained = work.sums.size();
  auto [gathered, totals] = becomeUpdate(entry, work, sharing);
  becomeShare(share, sharing);
  for (func::FuncOp half : {share, entry})
    half->setDiscardableAttr(vt::kRowsInShardAttr, Builder(half).getI64IntegerAttr(sharing.rows));

  constexpr int64_t kBytes = sizeof(float);
  return schedule::AxisStrategy{
      "batch",
      "ranks",
      fmt::format("{} ranks of {}{}", ranks, rt::counted(sharing.rows, "row"),
                  sharing.overlap == 0
                      ? ""
                      : fmt::format(", and {} more to end their last chains", sharing.overlap)),
      fmt::format("of {} over the batch, {} pass {} of totals from rank to rank, and every rank "
                  "computes {}, whose chains span ranks; they gather {} of their rows' values",
                  rt::counted(static_cast<int64_t>(sums), "sum"), chained,
                  rt::showBytes(totals * kBytes), sums - chained, rt::showBytes(gathered * kBytes)),
      {{"rows", rows},
       {"ranks", ranks},
       {"rows_in_share", sharing.rows},
       {"overlapping_rows", sharing.overlap},
       {"total_bytes", totals * kBytes},
       {"gathered_bytes", gathered * kBytes}}};
}

} // namespace voltaic::tiling
