// `scan` and `vmap`. Each calls its function once, on placeholders, and then repeats that work.
#include "compiler/frontend/Batching.h"
#include "compiler/frontend/Builtins.h"
#include "compiler/ir/Scan.h"

#include <llvm/ADT/ScopeExit.h>

namespace voltaic::frontend::builtins {
namespace {

using Tensors = llvm::SmallVector<mlir::Value>;

/// The one traced call that stands for all the iterations of a loop.
class LoopBody {
public:
  explicit LoopBody(Interpreter &in) : in_(in), tape_(in.tape()), index_(tape_.intPlaceholder()) {}

  mlir::Value index() const { return index_; }

  /// A placeholder for one iteration's slice of `sequence` along its first axis.
  Value itemOf(mlir::Value sequence, std::string_view loop) {
    if (!sequences.empty() && vt::shapeOf(sequence).front() != length())
      throw Error("`{}` runs over axes of one size, but got {} and {}", loop, length(),
                  vt::shapeOf(sequence).front());
    sequences.push_back(sequence);
    return wrap(items.emplace_back(
        tape_.placeholder(vt::shapeOf(sequence).drop_front(), vt::elementOf(sequence))));
  }
  int64_t length() const { return vt::shapeOf(sequences.front()).front(); }

  /// What the call records and checks is kept back, since it exists only inside the loop.
  Value call(const Value &function, const Arguments &arguments) {
    auto exchangeReports = [&] {
      if (Trace *trace = in_.trace())
        std::swap(trace->records, reports_.records);
      std::swap(in_.checks(), reports_.checks);
    };
    exchangeReports();
    llvm::scope_exit restore(exchangeReports);
    return read(in_.callInLoop(function, arguments, index_));
  }

  /// The tensors that leave the loop: those in `result`, and then the records and the checks.
  Tensors outputsWith(const Value &result, std::string_view loop) {
    Tensors outputs;
    mapLeaves(result, [&](const Value &leaf) {
      if (!leaf.is<None>()) {
        outputs.push_back(toTensor(tape_, leaf, loop));
        if (const auto *tensor = leaf.as<Tensor>(); tensor && tensor->weights)
          outputs.push_back(tensor->weights);
      }
      return leaf;
    });
    for (const Trace::Record &record : reports_.records)
      outputs.push_back(record.mean);
    for (const Trace::Check &check : reports_.checks)
      outputs.push_back(check.failures);
    for (mlir::Value output : outputs) {
      vt::Shape shape(vt::shapeOf(output));
      shape.push_back(length());
      checkShape(shape);
    }
    return outputs;
  }

  /// Rebuilds `result` from its `stacked` outputs. The iterations go to `axis`, or else last.
  Value finish(const Value &result, mlir::ValueRange stacked, int64_t axis) {
    auto next = stacked.begin();
    auto take = [&] {
      mlir::Value all = *next++;
      int64_t rank = vt::rankOf(all);
      return tape_.builder().moveAxis(
          all, 0, std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank - 1));
    };
    Value whole = mapLeaves(result, [&](const Value &leaf) {
      const auto *tensor = leaf.as<Tensor>();
      return leaf.is<None>()
                 ? leaf
                 : Value{Tensor{take(), tensor && tensor->weights ? take() : mlir::Value()}};
    });
    vt::GraphBuilder &b = tape_.builder();
    for (const Trace::Record &record : reports_.records)
      in_.trace()->record(
          b, record.name,
          b.apply(vt::Elementwise::Div,
                  {b.sum(*next++, {0}), b.floatConstant(static_cast<float>(length()))}));
    for (const Trace::Check &check : reports_.checks)
      in_.checks().push_back({check.role, check.message, take()});
    return whole;
  }

  Tensors sequences;
  Tensors items;

private:
  Interpreter &in_;
  Tape &tape_;
  mlir::Value index_;
  Trace reports_;
};

mlir::Value withAxisFirst(Tape &tape, mlir::Value x, int64_t axis) {
  return tape.builder().moveAxis(x, toAxis(axis, vt::shapeOf(x)), 0);
}

// ---- scan ----

/// Appends the tensors of `next`, and returns whether it has the form of `carry`.
bool matchCarry(Tape &tape, const Value &carry, const Value &next, Tensors &tensors) {
  if (const auto *list = carry.as<ListPtr>())
    return next.is<ListPtr>() &&
           llvm::all_of_zip((*list)->items, toList(next, ""), [&](const Value &a, const Value &b) {
             return matchCarry(tape, a, read(b), tensors);
           });
  if (carry.is<None>() || !(next.is<Tensor>() || next.isNumber() || next.is<bool>()))
    return carry.is<None>() && next.is<None>();
  const DType element = dtypeOf(carry, "scan");
  if (promote(dtypeOf(next, "scan"), element) != element)
    return false;
  tensors.push_back(toTensor(tape, next, element, "scan"));
  return tensors.back().getType() == carry.as<Tensor>()->value.getType();
}

Value scan(Interpreter &in, Values x) {
  Tape &tape = in.tape();
  int64_t axis = toInteger(x[3], "`axis`");
  vt::OpenScan open;
  open.reverse = toBool(x[4], "`reverse`");
  Value carry = mapLeaves(x[1], [&](const Value &leaf) {
    if (leaf.is<None>())
      return leaf;
    mlir::Value initial = open.initial.emplace_back(toTensor(tape, leaf, "scan"));
    return wrap(
        open.carried.emplace_back(tape.placeholder(vt::shapeOf(initial), vt::elementOf(initial))));
  });
  LoopBody body(in);
  Value item = mapLeaves(x[2], [&](const Value &leaf) {
    if (!leaf.is<Tensor>())
      throw Error("`scan` runs over a tensor or a list of tensors, but got {}", describe(leaf))
          .help("`arange(n)` gives n turns");
    return body.itemOf(withAxisFirst(tape, leaf.as<Tensor>()->value, axis), "scan");
  });
  if (body.sequences.empty())
    throw Error("`scan` has no tensor to run over");

  Value result = body.call(x[0], {{carry, item}});
  if (!result.is<ListPtr>() || toList(result, "").size() != 2)
    throw Error("`{}` must return `[carry, output]` to `scan`, but gives {}", show(x[0]),
                describe(result))
        .help("either may be `none`");
  Values pair = toList(result, "");
  if (!matchCarry(tape, carry, read(pair[0]), open.next))
    throw Error("the carry of `scan` starts as {}, but `{}` turns it into {}", show(carry),
                show(x[0]), show(pair[0]))
        .help("start from the shape and the element type that it keeps, as in `zeros(shape)`");

  open.length = body.length();
  open.outputs = body.outputsWith(pair[1], "scan");
  open.sequences = body.sequences;
  open.items = body.items;
  if (!body.index().use_empty()) {
    open.sequences.push_back(tape.builder().iota({open.length}, 0));
    open.items.push_back(body.index());
  }
  if (open.next.empty() && open.outputs.empty())
    return result;
  mlir::ValueRange results = vt::closeScan(tape.builder(), open).getResults();
  auto next = results.begin();
  Value last =
      mapLeaves(carry, [&](const Value &leaf) { return leaf.is<None>() ? leaf : wrap(*next++); });
  return makeList({last, body.finish(pair[1], results.drop_front(open.next.size()), axis)});
}

// ---- vmap ----

Value callMapped(Interpreter &in, const Value &function, Values arguments, const Value &axes,
                 int64_t resultAxis) {
  Tape &tape = in.tape();
  const auto *perArgument = axes.as<ListPtr>();
  LoopBody body(in);
  Arguments oneCase;
  for (auto [index, argument] : llvm::enumerate(arguments)) {
    Value axis = axes;
    if (perArgument)
      axis = index < (*perArgument)->items.size() ? (*perArgument)->items[index] : Value{};
    oneCase.positional.push_back(mapLeaves(argument, [&](const Value &leaf) {
      if (axis.is<None>() || !leaf.is<Tensor>())
        return leaf;
      return body.itemOf(
          withAxisFirst(tape, leaf.as<Tensor>()->value, toInteger(axis, "`in_axes`")), "vmap");
    }));
  }
  if (perArgument && (*perArgument)->items.size() > arguments.size())
    throw Error("`in_axes` has {} items, but `{}` takes {} arguments", (*perArgument)->items.size(),
                show(function), arguments.size());
  if (body.sequences.empty())
    throw Error("`vmap` has no tensor to run over");
  Value result = body.call(function, oneCase);

  vt::GraphBuilder &b = tape.builder();
  Cases cases;
  cases[body.index()] = b.iota({body.length()}, 0);
  // A `grad` for the item must not count other uses of the whole tensor, so it gets an identity.
  for (auto [item, all] : llvm::zip_equal(body.items, body.sequences)) {
    bool isDifferentiated = llvm::any_of(item.getUsers(), llvm::IsaPred<vt::GradOp>);
    cases[item] = isDifferentiated ? b.apply(vt::Elementwise::WithGradientOf, {all, all}) : all;
  }
  Tensors stacked = batch(tape, body.length(), std::move(cases), body.outputsWith(result, "vmap"));
  return body.finish(result, stacked, resultAxis);
}

Value vmap(Interpreter &, Values x) {
  const auto *model = x[0].as<InstancePtr>();
  const auto *plain = x[0].as<FunctionPtr>();
  const Function *body = model ? (*model)->forward() : plain ? plain->get() : nullptr;
  if (!body)
    throw Error("`vmap` takes a function or a model, but got {}", describe(x[0]));
  const Function &original = *body;
  Builtin mapped = [function = x[0], axes = x[1], resultAxis = toInteger(x[2], "`out_axis`"),
                    hasRest = original.hasRest()](Interpreter &in, Values given) {
    std::vector<Value> arguments = given.drop_back(hasRest);
    if (hasRest)
      llvm::append_range(arguments, toList(given.back(), ""));
    return callMapped(in, function, arguments, axes, resultAxis);
  };
  return {std::make_shared<const Function>(
      Function{model ? (*model)->name : original.name, original.parameters, std::move(mapped)})};
}

} // namespace

void addLoops(Scope &scope) {
  Value zero{int64_t{0}};
  add(scope, "scan", {{"f"}, {"carry"}, {"xs"}, {"axis", zero}, {"reverse", Value{false}}}, scan);
  add(scope, "vmap", {{"f"}, {"in_axes", zero}, {"out_axis", zero}}, vmap);
}

} // namespace voltaic::frontend::builtins
