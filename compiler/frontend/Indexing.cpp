// Subscripts, and the built-ins that read or write a tensor at computed indices.
#include "compiler/frontend/Indexing.h"

#include "compiler/frontend/Builtins.h"
#include "compiler/frontend/Checks.h"
#include "compiler/frontend/Sums.h"
#include "compiler/ir/Indices.h"
#include "compiler/reference/Interpreter.h"

namespace voltaic::frontend {
namespace {

using builtins::Values;
using vt::Elementwise;
using Kind = lang::Subscript::Kind;

// ---- Indices known at compile time ----

struct Positions {
  int64_t first;
  int64_t count;
  int64_t step;
};

Positions positionsOf(const Subscript &slice, int64_t size) {
  int64_t step = slice.step.is<None>() ? 1 : toInteger(slice.step, "the step of a slice");
  if (step == 0)
    throw Error("the step of a slice is 0");
  step = std::clamp(step, -size - 1, size + 1);
  int64_t lowest = step > 0 ? 0 : -1;
  auto bound = [&](const Value &value, int64_t fallback) {
    if (value.is<Tensor>())
      throw Error("a bound of a slice must be known at compile time, but is {}", describe(value))
          .help("index with a tensor instead, as in `x[start + arange(count)]`");
    if (value.is<None>())
      return fallback;
    int64_t place = toInteger(value, "a bound of a slice");
    return std::clamp(place < 0 ? place + size : place, lowest, lowest + size);
  };
  int64_t first = bound(slice.start, step > 0 ? 0 : size - 1);
  int64_t end = bound(slice.stop, step > 0 ? size : -1);
  return {first, std::max<int64_t>(llvm::divideCeilSigned(end - first, step), 0), step};
}

std::optional<int64_t> toPlace(int64_t index, int64_t size) {
  if (index < -size || index >= size)
    return std::nullopt;
  return index < 0 ? index + size : index;
}

// ---- Indices that come from data ----

mlir::Value toIds(Tape &tape, const Value &value) {
  mlir::Value ids = literalTensor(tape, value);
  if (vt::dtypeOf(ids) == DType::Bool)
    throw Error("a mask cannot be an index, since every shape is fixed at compile time")
        .help("`where(mask, x, 0)` keeps the shape");
  if (isFloat(vt::dtypeOf(ids)))
    throw Error("an index must hold integers, but is {}", showType(ids)).help("`int(x)` converts");
  return ids;
}

constexpr int kMaxFoldedOps = 64;
constexpr int64_t kMaxFoldedElements = 1 << 16;

/// Folds a small tensor to a constant, if at most `budget` ops lead to it from constants.
std::optional<reference::Tensor> fold(mlir::Value tensor, int &budget) {
  mlir::Operation *op = tensor.getDefiningOp();
  if (!op || --budget < 0 || vt::typeOf(tensor).getNumElements() > kMaxFoldedElements ||
      llvm::isa<vt::ScanOp, vt::GradOp, vt::ContractOp, vt::BatchOp>(op))
    return std::nullopt;
  std::vector<reference::Tensor> operands;
  for (mlir::Value operand : op->getOperands()) {
    std::optional<reference::Tensor> known = fold(operand, budget);
    if (!known)
      return std::nullopt;
    operands.push_back(std::move(*known));
  }
  return reference::evaluate(
      op, llvm::map_to_vector(operands, [](const reference::Tensor &it) { return &it; }));
}

/// Refuses constant ids outside `lowest..size`, and has the step check any others.
void checkIds(Interpreter &in, mlir::Value ids, int64_t lowest, int64_t size) {
  auto refuseOutside = [&](int64_t id) {
    if (id < lowest || id >= size)
      throw Error("the index {} is outside an axis of size {}", id, size);
  };
  int budget = kMaxFoldedOps;
  if (std::optional<reference::Tensor> known = fold(ids, budget)) {
    for (double id : known->values)
      refuseOutside(static_cast<int64_t>(id));
  } else {
    vt::GraphBuilder &b = in.tape().builder();
    mlir::Value below =
        b.apply(Elementwise::Lt, {ids, b.intConstant(static_cast<int32_t>(lowest))});
    mlir::Value above = b.apply(Elementwise::Le, {b.intConstant(static_cast<int32_t>(size)), ids});
    stopWhere(in, b.apply(Elementwise::Or, {below, above}), "an index",
              fmt::format("is outside 0 to {}", size - 1));
  }
}

mlir::Value gather(Tape &tape, mlir::Value table, mlir::Value ids, int64_t shared) {
  vt::Shape shape(vt::shapeOf(ids));
  llvm::append_range(shape, vt::shapeOf(table).drop_front(shared + 1));
  checkShape(shape);
  return tape.builder().gather(table, ids, shared);
}

/// An axis that a tensor indexes.
struct Pick {
  int64_t axis;
  mlir::Value ids;
};

/// If `ids` count through an axis of `size`, as `arange(size)` does, this finds that axis within
/// `shape`, to which they broadcast.
std::optional<int64_t> findCountingAxis(mlir::Value ids, int64_t size,
                                        llvm::ArrayRef<int64_t> shape) {
  llvm::ArrayRef<int64_t> own = vt::shapeOf(ids);
  const auto *axis = llvm::find(own, size);
  if (size == 1 || axis == own.end() || llvm::product_of(own) != size)
    return std::nullopt;
  int budget = kMaxFoldedOps;
  std::optional<reference::Tensor> known = fold(ids, budget);
  if (!known || !llvm::equal(known->values, llvm::seq(size)))
    return std::nullopt;
  return std::ssize(shape) - (own.end() - axis);
}

/// Advanced indexing: the broadcast axes of the ids replace the picked axes, at `place`.
mlir::Value applyPicks(Interpreter &in, mlir::Value x, llvm::ArrayRef<Pick> picks, int64_t place) {
  vt::GraphBuilder &b = in.tape().builder();
  std::optional<vt::Shape> idShape = vt::Shape();
  for (const Pick &pick : picks)
    idShape = idShape ? vt::broadcastShapes(*idShape, vt::shapeOf(pick.ids)) : std::nullopt;

  // In `z[arange(rows), k]` each row reads only itself, so the rows are a batch axis of the gather.
  vt::Shape order;
  vt::Shape tableShape;
  std::optional<int64_t> shared;
  for (auto [axis, ids] : picks) {
    if (shared || !idShape || picks.size() == 1)
      break;
    shared = findCountingAxis(ids, vt::shapeOf(x)[axis], *idShape);
    if (shared) {
      order.push_back(axis);
      tableShape.push_back(vt::shapeOf(x)[axis]);
    }
  }

  tableShape.push_back(1);
  mlir::Value entry;
  for (auto [axis, ids] : picks) {
    if (llvm::is_contained(order, axis))
      continue;
    int64_t size = vt::shapeOf(x)[axis];
    checkIds(in, ids, -size, size);
    mlir::Value length = b.intConstant(static_cast<int32_t>(size));
    mlir::Value fromEnd = b.apply(Elementwise::Lt, {ids, b.intConstant(0)});
    ids = b.apply(Elementwise::Select, {fromEnd, b.apply(Elementwise::Add, {ids, length}), ids});
    if (entry) {
      Value start = wrap(b.apply(Elementwise::Mul, {entry, length}));
      Value sum = elementwise(in.tape(), Elementwise::Add, {start, wrap(ids)}, DType::I32, "[]");
      ids = sum.as<Tensor>()->value;
    }
    entry = ids;
    order.push_back(axis);
    tableShape.back() *= size;
  }
  for (auto [axis, size] : llvm::enumerate(vt::shapeOf(x)))
    if (!llvm::is_contained(order, static_cast<int64_t>(axis))) {
      order.push_back(static_cast<int64_t>(axis));
      tableShape.push_back(size);
    }
  checkShape(tableShape);
  mlir::Value table = b.reshape(b.transpose(x, order), tableShape);
  if (shared)
    entry = b.moveAxis(b.broadcastTo(entry, *idShape), *shared, 0);
  mlir::Value found = gather(in.tape(), table, entry, shared ? 1 : 0);
  if (shared)
    found = b.moveAxis(found, 0, *shared);
  vt::Shape back(llvm::to_vector(llvm::seq(vt::rankOf(found))));
  auto *afterIds = back.begin() + vt::rankOf(entry);
  std::rotate(back.begin(), afterIds, afterIds + place);
  return b.transpose(found, back);
}

bool isNewAxis(const Subscript &it) { return it.kind == Kind::Index && it.start.is<None>(); }

/// Adds a full slice for every axis that `subscripts` leave out.
std::vector<Subscript> completed(llvm::ArrayRef<Subscript> subscripts, mlir::Value x) {
  auto isEllipsis = [](const Subscript &it) { return it.kind == Kind::Ellipsis; };
  int64_t ellipses = llvm::count_if(subscripts, isEllipsis);
  int64_t given = std::ssize(subscripts) - ellipses - llvm::count_if(subscripts, isNewAxis);
  if (ellipses > 1)
    throw Error("only one `...` may stand in a subscript");
  if (given > vt::rankOf(x))
    throw Error("{} has too few axes for {} indices", showType(x), given);
  std::vector<Subscript> all = subscripts;
  auto open = llvm::find_if(all, isEllipsis);
  all.insert(open == all.end() ? open : all.erase(open), vt::rankOf(x) - given, {Kind::Slice});
  return all;
}

// ---- Built-ins ----

/// Recovers the affine map of `function` by calling it on the origin and on each unit vector.
vt::Indices toLinearMap(Interpreter &in, const Value &function, llvm::ArrayRef<int64_t> shape,
                        size_t resultRank) {
  auto at = [&](llvm::ArrayRef<int64_t> point) {
    vt::Shape place = toIntegers(in.call(function, {{makeIntegers(point)}}), "a place");
    if (place.size() != resultRank)
      throw Error("a place needs {} indices here, but is {}", resultRank, showShape(place));
    if (llvm::any_of(place, [](int64_t index) { return !std::in_range<int32_t>(index); }))
      throw Error("the place {} is too large for i32", showShape(place));
    return place;
  };
  vt::GraphBuilder &b = in.tape().builder();
  vt::Shape point(shape.size(), 0);
  vt::Shape origin = at(point);
  vt::Indices indices(resultRank, b.getAffineConstantExpr(0));
  for (size_t axis : llvm::seq(shape.size())) {
    point[axis] = 1;
    vt::Shape moved = at(point);
    for (auto [index, to, from] : llvm::zip_equal(indices, moved, origin))
      index = index + b.getAffineDimExpr(axis) * (to - from);
    point[axis] = 0;
  }
  for (auto [last, size] : llvm::zip_equal(point, shape))
    last = size - 1;
  vt::Shape corner = at(point);
  for (auto [index, start, end] : llvm::zip_equal(indices, origin, corner)) {
    index = index + start;
    if (vt::evaluateIndex(index, point) != end)
      throw Error("the places that `{}` gives must be linear in its indices", show(function))
          .help("for any other pattern, index with a tensor");
    if (auto [lowest, highest] = vt::rangeOf(index, shape);
        lowest < INT32_MIN || highest > INT32_MAX)
      throw Error("the places that `{}` gives are too large for i32", show(function));
  }
  return indices;
}

Value window(Interpreter &in, Values x) {
  mlir::Value input = toTensor(in.tape(), x[0], "window");
  vt::Shape shape = builtins::toShape(x[1]);
  vt::Indices indices = toLinearMap(in, x[2], shape, vt::rankOf(input));
  return wrap(in.tape().builder().window(input, shape, indices));
}

Value spread(Interpreter &in, Values x) {
  mlir::Value input = toTensor(in.tape(), x[0], "spread");
  vt::Shape shape = builtins::toShape(x[1]);
  vt::Indices indices = toLinearMap(in, x[2], vt::shapeOf(input), shape.size());
  if (!vt::findTaps(indices, vt::shapeOf(input)).empty())
    throw Error("`spread` needs a place of its own for each element of {}", showType(input))
        .help("`scatter_add` adds the elements that meet");
  return wrap(in.tape().builder().spread(input, shape, indices));
}

Value gatherBuiltin(Interpreter &in, Values x) {
  mlir::Value table = toTensor(in.tape(), x[0], "gather");
  mlir::Value ids = toIds(in.tape(), x[1]);
  int64_t shared = toInteger(x[2], "`shared`");
  if (shared < 0 || shared >= vt::rankOf(table) || shared > vt::rankOf(ids) ||
      vt::shapeOf(table).take_front(shared) != vt::shapeOf(ids).take_front(shared))
    throw Error("the table {} needs {} axes in common with the ids {}, and one more to look in",
                showType(table), shared, showType(ids));
  checkIds(in, ids, 0, vt::shapeOf(table)[shared]);
  return wrap(gather(in.tape(), table, ids, shared));
}

Value scatterAdd(Interpreter &in, Values x) {
  mlir::Value updates = toTensor(in.tape(), x[0], "scatter_add");
  mlir::Value ids = toIds(in.tape(), x[1]);
  if (vt::shapeOf(updates).take_front(vt::rankOf(ids)) != vt::shapeOf(ids))
    throw Error("the shape of the updates {} must start with that of the ids {}", showType(updates),
                showType(ids));
  vt::Shape shape{toInteger(x[2], "`count`")};
  llvm::append_range(shape, vt::shapeOf(updates).drop_front(vt::rankOf(ids)));
  checkShape(shape);
  checkIds(in, ids, 0, shape.front());
  return wrap(sumById(in, updates, ids, shape.front()));
}

} // namespace

Value indexList(const std::vector<Value> &items, llvm::ArrayRef<Subscript> subscripts) {
  const Subscript &subscript = subscripts.front();
  if (subscripts.size() != 1 || subscript.kind == Kind::Ellipsis)
    throw Error("a list takes one index or one slice");
  if (subscript.kind == Kind::Slice) {
    auto [first, count, step] = positionsOf(subscript, std::ssize(items));
    std::vector<Value> chosen;
    for (int64_t i : llvm::seq(count))
      chosen.push_back(items[first + i * step]);
    return makeList(std::move(chosen));
  }
  if (subscript.start.is<Tensor>())
    throw Error("the index of a list must be known at compile time, but is {}",
                describe(subscript.start))
        .help("`stack(list)[index]` or `tensor(list)[index]` chooses at run time");
  int64_t index = toInteger(subscript.start, "an index");
  if (std::optional<int64_t> place = toPlace(index, std::ssize(items)))
    return read(items[*place]);
  throw Error("the index {} is outside a list of {}", index, items.size());
}

mlir::Value indexTensor(Interpreter &interpreter, mlir::Value x,
                        llvm::ArrayRef<Subscript> subscripts) {
  vt::GraphBuilder &b = interpreter.tape().builder();
  vt::Indices indices;
  vt::Shape sliced;
  vt::Shape withNewAxes;
  llvm::SmallVector<Pick> picks;
  // Where each index that is not a slice would leave its axes.
  vt::Shape places;
  auto keep = [&](Positions range) {
    indices.push_back(b.getAffineDimExpr(sliced.size()) * range.step + range.first);
    sliced.push_back(range.count);
    withNewAxes.push_back(range.count);
  };
  for (const Subscript &subscript : completed(subscripts, x)) {
    if (isNewAxis(subscript)) {
      withNewAxes.push_back(1);
      continue;
    }
    int64_t size = vt::shapeOf(x)[indices.size()];
    if (subscript.kind == Kind::Slice) {
      Positions range = positionsOf(subscript, size);
      if (range.count == 0)
        throw Error("this slice of axis {} of {} is empty", indices.size(), showType(x));
      keep(range);
      continue;
    }
    places.push_back(std::ssize(withNewAxes) - std::ssize(picks));
    if (subscript.start.is<Tensor>() || subscript.start.is<ListPtr>()) {
      picks.push_back({std::ssize(withNewAxes), toIds(interpreter.tape(), subscript.start)});
      keep({0, size, 1});
      continue;
    }
    int64_t index = toInteger(subscript.start, "an index");
    std::optional<int64_t> place = toPlace(index, size);
    if (!place)
      throw Error("the index {} is outside axis {} of {}", index, indices.size(), showType(x));
    indices.push_back(b.getAffineConstantExpr(*place));
  }
  checkShape(withNewAxes);
  x = b.reshape(b.window(x, sliced, indices), withNewAxes);
  // NumPy's rule: indices that a slice separates put their axes first.
  return picks.empty() ? x
                       : applyPicks(interpreter, x, picks, llvm::all_equal(places) ? places[0] : 0);
}

void builtins::addIndexing(Scope &scope) {
  add(scope, "window", {{"x"}, {"shape"}, {"source"}}, window);
  add(scope, "spread", {{"x"}, {"shape"}, {"target"}}, spread);
  add(scope, "gather", {{"table"}, {"ids"}, {"shared", Value{int64_t{0}}}}, gatherBuiltin);
  add(scope, "scatter_add", {{"updates"}, {"ids"}, {"count"}}, scatterAdd);
}

} // namespace voltaic::frontend
