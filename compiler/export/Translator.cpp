#include "compiler/export/Translator.h"

#include "compiler/export/PythonText.h"

#include <fmt/args.h>
#include <fmt/ranges.h>
#include <llvm/ADT/TypeSwitch.h>
#include <llvm/Support/Path.h>

namespace voltaic::python {
namespace {

using vt::elementOf;
using vt::shapeOf;

/// A longer expression gets a name even if it is used once.
constexpr size_t kMaxInlinedLength = 44;

enum class Form { Operator, Where, Function };

struct Spelling {
  std::string_view pattern;
  Form form = Form::Function;
};

std::string_view conversion(mlir::Type from, mlir::Type to) {
  if (to.isF32())
    return "{}.float()";
  return from.isF32() ? "saturate({})" : "{}.int()";
}

Spelling spellingOf(vt::ElementwiseOp op) {
  using enum vt::Elementwise;
  mlir::Type result = elementOf(op->getResult(0));
  switch (op.getKind()) {
    // clang-format off
  case Add: return {"{} + {}", Form::Operator};
  case Sub: return {"{} - {}", Form::Operator};
  case Mul: return {"{} * {}", Form::Operator};
  case Div: return {"{} / {}", Form::Operator};
  case Pow: return {"{} ** {}", Form::Operator};
  case Fma: return {"fma({}, {}, {})"};
  case Neg: return {"-{}", Form::Operator};
  case Eq: return {"{} == {}", Form::Operator};
  case Ne: return {"{} != {}", Form::Operator};
  case Lt: return {"{} < {}", Form::Operator};
  case Le: return {"{} <= {}", Form::Operator};
  case And: return {"{} & {}", Form::Operator};
  case Or: return {"{} | {}", Form::Operator};
  case Xor: return {"{} ^ {}", Form::Operator};
  case Shl: return {"{} << ({} & 31)", Form::Operator};
  case Sar: return {"{} >> ({} & 31)", Form::Operator};
  case Shr: return {"(unsigned({}) >> ({} & 31)).int()"};
  case Select: return {"torch.where({}, {}, {})", Form::Where};
  case Max: return {"torch.maximum({}, {})"};
  case Min: return {"torch.minimum({}, {})"};
  case Sqrt: return {"torch.sqrt({})"};
  case Abs: return {"torch.abs({})"};
  case Floor: return {"torch.floor({})"};
  case Exp: return {"torch.exp({})"};
  case Expm1: return {"torch.expm1({})"};
  case Log: return {"torch.log({})"};
  case Log1p: return {"torch.log1p({})"};
  case Tanh: return {"torch.tanh({})"};
  case Erf: return {"torch.erf({})"};
  case Sin: return {"torch.sin({})"};
  case Cos: return {"torch.cos({})"};
  case Copy: return {"{}.clone()"};
  case StopGradient: return {"{}.detach()"};
  case WithGradientOf: return {"with_gradient_of({}, {})"};
  case GatedMul: return {"gated_mul({}, {})"};
  case Threefry0: return {"threefry({}, {}, {}, {})[0]"};
  case Threefry1: return {"threefry({}, {}, {}, {})[1]"};
  case Convert: return {conversion(elementOf(op->getOperand(0)), result)};
  case Bitcast: return {result.isF32() ? "{}.view(torch.float32)" : "{}.view(torch.int32)"};
    // clang-format on
  }
  llvm_unreachable("an unknown elementwise kind");
}

/// An i32 tensor needs its type spelled out, because PyTorch makes i64 of a Python integer.
std::string tensorCall(std::string_view function, const std::string &arguments,
                       mlir::Type element) {
  return fmt::format("torch.{}({}{})", function, arguments,
                     element.isInteger(32) ? ", dtype=torch.int32" : "");
}

Expression splat(const std::string &number, mlir::Value tensor) {
  std::string scalar = tensorCall("tensor", number, elementOf(tensor));
  std::string full = tensorCall("full", listOf(shapeOf(tensor)) + ", " + number, elementOf(tensor));
  return {shapeOf(tensor).empty() ? scalar : full, true, scalar, number};
}

Expression constant(vt::ConstantOp op) {
  auto elements = llvm::cast<mlir::DenseElementsAttr>(op.getValue());
  if (elements.isSplat())
    return splat(numberOf(elements.getSplatValue<mlir::Attribute>()), op);
  auto numbers = llvm::map_to_vector(elements.getValues<mlir::Attribute>(), numberOf);
  std::string flat =
      tensorCall("tensor", fmt::format("[{}]", fmt::join(numbers, ", ")), elementOf(op));
  return {shapeOf(op).size() == 1 ? flat
                                  : fmt::format("{}.reshape({})", flat, listOf(shapeOf(op)))};
}

unsigned lineOf(mlir::Operation &op) {
  auto place = op.getLoc()->findInstanceOf<mlir::FileLineColLoc>();
  return place ? place.getLine() : 0;
}

bool deservesName(mlir::Operation &op, const Expression &expression) {
  if (!expression.number.empty() || llvm::isa<vt::BroadcastOp>(op))
    return false;
  if (!op.hasOneUse() || expression.text.size() > kMaxInlinedLength)
    return true;
  mlir::Operation &user = **op.user_begin();
  // A broadcast is written out at each of its uses.
  return lineOf(user) != lineOf(op) || (llvm::isa<vt::BroadcastOp>(user) && !user.hasOneUse());
}

} // namespace

Translator::Translator(llvm::StringRef sourceName, llvm::StringRef sourceText)
    : sourceName_(sourceName) {
  sourceText.split(sourceLines_, '\n');
}

std::string Translator::atom(mlir::Value value) {
  return expressions_[value].isAtom ? text(value) : "(" + text(value) + ")";
}

std::string Translator::list(mlir::ValueRange values) {
  auto items = llvm::map_to_vector(values, [&](mlir::Value value) { return text(value); });
  return fmt::format("[{}]", fmt::join(items, ", "));
}

std::string Translator::name(mlir::Value value) {
  bind(value, {fmt::format("t{}", ++names_)});
  return text(value);
}

Expression Translator::broadcast(vt::BroadcastOp op) {
  if (const std::string &number = expressions_[op.getInput()].number; !number.empty())
    return splat(number, op);
  // PyTorch adds the leading axes by itself.
  auto rank = std::ssize(shapeOf(op));
  std::vector<std::string_view> subscripts;
  for (int64_t axis = op.getAxes().empty() ? rank : op.getAxes().front(); axis < rank; ++axis)
    subscripts.emplace_back(llvm::is_contained(op.getAxes(), axis) ? ":" : "None");
  std::string compact = atom(op.getInput());
  if (subscripts.size() > op.getAxes().size())
    compact += fmt::format("[{}]", fmt::join(subscripts, ", "));
  return {fmt::format("{}.expand({})", compact, listOf(shapeOf(op))), true, compact};
}

Expression Translator::elementwise(vt::ElementwiseOp op) {
  Spelling spelling = spellingOf(op);
  // One operand keeps the whole shape, and PyTorch broadcasts the others.
  auto whole = llvm::find_if(op->getOperands(), [&](mlir::Value operand) {
    return expressions_[operand].compact.empty();
  });
  size_t anchor = whole == op->operand_end() ? 0 : whole - op->operand_begin();
  bool needsAtoms = spelling.form == Form::Operator || spelling.pattern.starts_with("{}.");
  // Between two plain numbers, Python would choose the type.
  bool takesNumber = spelling.form != Form::Function;

  fmt::dynamic_format_arg_store<fmt::format_context> operands;
  for (auto [index, operand] : llvm::enumerate(op->getOperands())) {
    const Expression given = expressions_[operand];
    bool isMask = spelling.form == Form::Where && index == 0;
    // PyTorch divides a plain number by multiplying it with a rounded reciprocal.
    bool isDividend = op.getKind() == vt::Elementwise::Div && index == 0;
    if (index == anchor || given.compact.empty())
      operands.push_back(needsAtoms ? atom(operand) : given.text);
    else if (given.number.empty() || isMask || isDividend || !std::exchange(takesNumber, false))
      operands.push_back(given.compact);
    else
      operands.push_back(needsAtoms && given.number[0] == '-' ? "(" + given.number + ")"
                                                              : given.number);
  }
  return {fmt::vformat(spelling.pattern, operands), spelling.form != Form::Operator};
}

std::string Translator::reduce(vt::ReduceOp op) {
  if (op.getKind() == vt::Reduction::Any)
    return atom(op.getInput()) + ".any()";
  return fmt::format("{}.{}({})", atom(op.getInput()),
                     op.getKind() == vt::Reduction::Max ? "amax" : "sum", listOf(op.getAxes()));
}

std::string Translator::contract(vt::ContractOp op) {
  auto letters = [](auto &&loops) {
    return fmt::to_string(fmt::join(llvm::map_to_vector(loops, letterOf), ""));
  };
  return fmt::format("torch.einsum(\"{},{}->{}\", {}, {})", letters(op.getLhsLoops()),
                     letters(op.getRhsLoops()), letters(llvm::seq(std::ssize(shapeOf(op)))),
                     text(op.getLhs()), text(op.getRhs()));
}

Expression Translator::express(mlir::Operation &op) {
  std::string shape = listOf(shapeOf(op.getResult(0)));
  return llvm::TypeSwitch<mlir::Operation *, Expression>(&op)
      .Case(constant)
      .Case([&](vt::BroadcastOp it) { return broadcast(it); })
      .Case([&](vt::ElementwiseOp it) { return elementwise(it); })
      .Case([&](vt::ReduceOp it) { return Expression{reduce(it)}; })
      .Case([&](vt::ContractOp it) { return Expression{contract(it)}; })
      .Case([&](vt::IotaOp it) {
        return Expression{fmt::format("iota({}, {})", shape, it.getAxis())};
      })
      .Case([&](vt::ReshapeOp it) {
        return Expression{fmt::format("{}.reshape({})", atom(it.getInput()), shape)};
      })
      .Case([&](vt::TransposeOp it) {
        return Expression{fmt::format("{}.permute({})", atom(it.getInput()), listOf(it.getAxes()))};
      })
      .Case([&](vt::WindowOp it) {
        if (auto slice = sliceOf(it.getMap(), shapeOf(it.getInput()), shapeOf(it)))
          return Expression{fmt::format("{}[{}]", atom(it.getInput()), *slice)};
        return Expression{
            fmt::format("window({}, {}, {})", text(it.getInput()), shape, lambdaOf(it.getMap()))};
      })
      .Case([&](vt::SpreadOp it) {
        return Expression{
            fmt::format("spread({}, {}, {})", text(it.getInput()), shape, lambdaOf(it.getMap()))};
      })
      .Case([&](vt::GatherOp it) {
        return Expression{fmt::format("gather({}, {}, shared={})", text(it.getTable()),
                                      text(it.getIds()), it.getShared())};
      })
      .Case([&](vt::ScatterAddOp it) {
        return Expression{fmt::format("scatter_add({}, {}, shared={}, shape={})",
                                      text(it.getUpdates()), text(it.getIds()), it.getShared(),
                                      shape)};
      })
      .DefaultUnreachable("an op that PyTorch is not given");
}

std::string Translator::scan(vt::ScanOp op, const std::string &indent) {
  auto nameAll = [&](auto &&values) {
    auto names = llvm::map_to_vector(values, [&](mlir::Value value) { return name(value); });
    return fmt::to_string(fmt::join(names, ", "));
  };
  mlir::Block &body = op.getBody().front();
  std::string iteration = fmt::format("turn{}", ++names_);
  std::string code =
      fmt::format("{}def {}({}):\n", indent, iteration, nameAll(body.getArguments()));
  code += translate(body, indent + "    ");
  return fmt::format("{}\n{}[{}] = scan({}, {}, {}, {}, {}{})\n", code, indent,
                     nameAll(op.getResults()), iteration, op.getLength(), list(op.getInitial()),
                     list(op.getSequences()), list(op.getCaptures()),
                     op.getReverse() ? ", reverse=True" : "");
}

/// Returns a comment that shows the source line of `op`, unless the previous comment shows it.
std::string Translator::heading(mlir::Operation &op, const std::string &indent) {
  auto place = op.getLoc()->findInstanceOf<mlir::FileLineColLoc>();
  if (!place)
    return "";
  llvm::StringRef file = place.getFilename().getValue();
  std::string where = fmt::format("{}:{}", llvm::sys::path::filename(file).str(), place.getLine());
  if (file == sourceName_ && place.getLine() - 1 < sourceLines_.size())
    where += ": " + sourceLines_[place.getLine() - 1].trim().str();
  return std::exchange(lastHeading_, where) == where ? "" : indent + comment(where) + "\n";
}

std::string Translator::translate(mlir::Block &block, const std::string &indent) {
  std::string code;
  for (mlir::Operation &op : block.without_terminator()) {
    if (auto loop = llvm::dyn_cast<vt::ScanOp>(op)) {
      code += heading(op, indent);
      code += scan(loop, indent);
      continue;
    }
    Expression expression = express(op);
    if (deservesName(op, expression))
      code += fmt::format("{}{}{} = {}\n", heading(op, indent), indent, name(op.getResult(0)),
                          expression.text);
    else
      bind(op.getResult(0), std::move(expression));
  }
  return fmt::format("{}{}return {}\n", code, indent, list(block.getTerminator()->getOperands()));
}

} // namespace voltaic::python
