#include "compiler/driver/script/CheckNumerics.h"

#include "compiler/pipeline/Manifest.h"
#include "compiler/reference/NonFinite.h"
#include "compiler/schedule/Ports.h"

#include <llvm/ADT/TypeSwitch.h>

#include <fmt/ranges.h>

#include <cmath>

namespace voltaic::driver {
namespace {

using mlir::func::FuncOp;
using reference::NonFiniteOrigin;
using reference::Tensor;
using schema::Role;

/// Marks the ops that exist before differentiation, to tell them from those of the gradient.
constexpr llvm::StringLiteral kForwardAttr = "check_numerics.forward";

Tensor stateArgument(mlir::BlockArgument argument, rt::Device &device) {
  const auto &state = device.artifact().manifest().state;
  std::vector<uint32_t> bits(vt::typeOf(argument).getNumElements());
  device.exportState(
      **std::ranges::find(state, schedule::stateOf(argument).str(), &schema::StateTensorT::name),
      bits.data());
  return Tensor::fromBits(argument.getType(), bits);
}

/// Overwrites the padding rows with a real row. Padding enters no sum, but NaNs that arise in it
/// would be blamed.
void fillPadding(Tensor &batch, size_t liveRows) {
  const size_t width = batch.values.size() / batch.type.getDimSize(0);
  for (size_t index = liveRows * width; index < batch.values.size(); ++index)
    batch.values[index] = batch.values[index % width];
}

std::vector<Tensor> argumentsOf(FuncOp train, rt::Device &device, const rt::Call &step) {
  const auto bitsAt = [&](size_t port) {
    return static_cast<const uint32_t *>(step.inputData()[port]);
  };
  const auto &ports = step.entry().inputs;
  const std::optional<size_t> livePort = step.findInput(Role::LiveRows);
  std::vector<Tensor> arguments;
  // The ports are in the arguments' order, but lack those that the compiled step never reads.
  size_t port = 0;
  for (mlir::BlockArgument argument : train.getArguments()) {
    if (schedule::stateOf(argument)) {
      arguments.push_back(stateArgument(argument, device));
      continue;
    }
    const schema::PortT wanted = pipeline::describePort(argument.getType(), vt::portOf(argument));
    Tensor &tensor = arguments.emplace_back(Tensor::zeros(argument.getType()));
    if (port == ports.size() || *ports[port] != wanted)
      continue;
    tensor = Tensor::fromBits(argument.getType(), {bitsAt(port++), tensor.values.size()});
    if (livePort && schema::isBatch(wanted.role))
      fillPadding(tensor, *bitsAt(*livePort));
  }
  return arguments;
}

/// Lists the results that `on_nonfinite` watches: the state and the loss.
std::vector<size_t> watchedResults(FuncOp train) {
  std::vector<size_t> watched;
  for (mlir::OpOperand &returned : schedule::returnedBy(train)) {
    if (schedule::stateOf(returned) || vt::portOf(returned).getName() == "loss")
      watched.push_back(returned.getOperandNumber());
  }
  return watched;
}

std::string show(double value) {
  if (std::isnan(value))
    return "NaN";
  return std::isinf(value) ? (value < 0 ? "-infinity" : "infinity")
                           : fmt::format("{}", static_cast<float>(value));
}

std::string describeOperation(const NonFiniteOrigin &origin) {
  const auto operands = llvm::map_to_vector(origin.operands, show);
  const auto between = [&](std::string_view sign) {
    return fmt::format("{} {} {}", operands[0], sign, operands[1]);
  };
  return llvm::TypeSwitch<mlir::Operation *, std::string>(origin.op)
      .Case([&](vt::AddOp) { return between("+"); })
      .Case([&](vt::SubOp) { return between("-"); })
      .Case<vt::MulOp, vt::GatedMulOp>([&](auto) { return between("*"); })
      .Case([&](vt::FmaOp) { return between("*") + " + " + operands[2]; })
      .Case([&](vt::DivOp) { return between("/"); })
      .Case([&](vt::ElementwiseOp op) {
        return fmt::format("{}({})", op->getName().stripDialect().str(), fmt::join(operands, ", "));
      })
      .Case([](vt::ConstantOp) { return "a constant"; })
      .Case([](vt::ContractOp) { return "a sum of products"; })
      .Default([](mlir::Operation *) { return "a sum"; });
}

std::string describePlace(const NonFiniteOrigin &origin, mlir::Value tensor) {
  return origin.place.empty()
             ? ""
             : fmt::format(", at [{}] of a tensor of the shape [{}]", fmt::join(origin.place, ", "),
                           fmt::join(vt::shapeOf(tensor), ", "));
}

lang::Diagnostic blameArgument(const NonFiniteOrigin &origin, FuncOp train) {
  const mlir::BlockArgument argument = train.getArgument(origin.argument);
  const mlir::StringAttr state = schedule::stateOf(argument);
  return {.span = {},
          .message = fmt::format("{} held {} before the step{}",
                                 state ? fmt::format("`{}`", state.str()) : "the batch",
                                 show(origin.value), describePlace(origin, argument))};
}

lang::Diagnostic blameOperation(const NonFiniteOrigin &origin, const CompilationUnit &unit) {
  lang::Diagnostic diagnostic;
  diagnostic.span = unit.spanOf(origin.op->getLoc());
  diagnostic.message = fmt::format(
      "the first {} arises {}: {} gives {}{}", std::isnan(origin.value) ? "NaN" : "infinity",
      origin.op->hasAttr(kForwardAttr) ? "here" : "in the gradient of this",
      describeOperation(origin), show(origin.value),
      describePlace(origin, origin.op->getResult(0)));
  return diagnostic;
}

} // namespace

lang::Diagnostic findNonFiniteOperation(const LoweredProgram &lowered, const CompilationUnit &unit,
                                        rt::Device &device, const rt::Call &step) {
  mlir::OwningOpRef<mlir::ModuleOp> graph = lowered.graph.get().clone();
  graph->walk([](mlir::Operation *op) {
    op->setDiscardableAttr(kForwardAttr, mlir::UnitAttr::get(op->getContext()));
  });
  graph = orThrow(pipeline::differentiate(*graph));
  auto train = vt::findEntry(*graph, schema::keyOf(step.entry()));
  const std::optional<NonFiniteOrigin> origin = orThrow(
      reference::traceNonFinite(train, argumentsOf(train, device, step), watchedResults(train)));
  if (!origin)
    return {.span = {},
            .message = "a fault in Voltaic, not in your program: the reference interpreter finds "
                       "no NaN or infinity in this step"};
  return origin->op ? blameOperation(*origin, unit) : blameArgument(*origin, train);
}

} // namespace voltaic::driver
