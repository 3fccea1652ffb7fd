#include "compiler/export/PyTorch.h"

#include "compiler/autograd/Passes.h"
#include "compiler/export/Embedded.h"
#include "compiler/export/PythonText.h"
#include "compiler/export/Translator.h"
#include "compiler/ir/Entries.h"
#include "compiler/transforms/Passes.h"

#include <fmt/ranges.h>

namespace voltaic::python {
namespace {

using mlir::func::FuncOp;
using schema::Role;

constexpr llvm::StringLiteral kModelMark = "# The model goes here.\n";

/// Reduces the module to inference on whole batches, which returns only predictions and checks.
FuncOp isolateInference(mlir::ModuleOp module) {
  auto infer = vt::findEntry(module, {schema::EntryKind::Infer});
  for (FuncOp function : llvm::make_early_inc_range(module.getOps<FuncOp>()))
    if (function != infer)
      function.erase();
  infer.walk([](vt::BatchOp batch) {
    batch.replaceAllUsesWith(batch.getInput());
    batch.erase();
  });
  llvm::BitVector others(infer.getNumResults());
  for (auto [index, result] : llvm::enumerate(vt::returnedBy(infer)))
    others[index] = !vt::hasRole(result, Role::Prediction) && !vt::hasRole(result, schema::isCheck);
  infer.front().getTerminator()->eraseOperands(others);
  (void)infer.eraseResults(others);
  return infer;
}

/// Our own rules expand `vt.grad`, since PyTorch's differ at ties and in a branch not taken.
mlir::LogicalResult expandGradients(mlir::ModuleOp module) {
  mlir::PassManager passes(module.getContext());
  passes.addPass(vt::createDifferentiatePass());
  passes.addPass(vt::createCsePass());
  passes.addPass(vt::createDcePass());
  return passes.run(module);
}

std::string modelText(FuncOp infer, const schema::ProgramT &program, std::array<uint32_t, 2> key) {
  Translator translator(program.source_name, program.source_text);
  std::string weights;
  std::vector<std::string> inputs;
  std::vector<std::string> parameters;
  int64_t rows = 0;
  for (mlir::BlockArgument argument : infer.getArguments()) {
    llvm::ArrayRef<int64_t> shape = vt::shapeOf(argument);
    if (!vt::portOf(argument)) {
      std::string name =
          quoted(infer.getArgAttrOfType<mlir::StringAttr>(argument.getArgNumber(), vt::kStateAttr)
                     .getValue());
      weights += fmt::format("    {}: {},\n", name, listOf(shape));
      translator.bind(argument, {fmt::format("weights[{}]", name)});
    } else if (vt::hasRole(argument, Role::Input)) {
      rows = shape.front();
      inputs.push_back(fmt::format("({}, {})", torchTypeOf(argument), listOf(shape.drop_front())));
      translator.bind(argument,
                      {parameters.emplace_back(fmt::format("input{}", parameters.size()))});
    } else if (vt::hasRole(argument, Role::Key0) || vt::hasRole(argument, Role::Key1)) {
      translator.bind(argument,
                      {fmt::format("KEY[{}]", vt::hasRole(argument, Role::Key0) ? 0 : 1)});
    } else if (vt::hasRole(argument, Role::LiveRows)) {
      translator.bind(argument, {"torch.tensor(ROWS, dtype=torch.int32)"});
    }
  }
  std::string checks;
  for (mlir::OpOperand &result : vt::returnedBy(infer))
    if (vt::hasRole(result, schema::isCheck))
      checks += fmt::format("    {},\n", quoted(vt::portOf(result).getName()));
  return fmt::format(R"(MODEL = {}
# The element type of each input, and the shape of one of its rows.
INPUTS = [{}]
ROWS = {}
ROWS_INTERACT = {}
KEY = torch.tensor([{}, {}], dtype=torch.int32)
WEIGHTS = {{
{}}}
# After the predictions, `compute` returns a flag for each of these faults, or one for each row.
CHECKS = [
{}]


def compute(weights, {}):
{})",
                     quoted(program.model), fmt::join(inputs, ", "), rows,
                     infer->hasAttr(vt::kPaddingObstacleAttr) ? "True" : "False",
                     static_cast<int32_t>(key[0]), static_cast<int32_t>(key[1]), weights, checks,
                     fmt::join(parameters, ", "), translator.translate(infer.front(), "    "));
}

} // namespace

llvm::Expected<std::string> exportToPyTorch(mlir::ModuleOp graph, const schema::ProgramT &program,
                                            std::array<uint32_t, 2> key) {
  mlir::OwningOpRef<mlir::ModuleOp> module = graph.clone();
  FuncOp infer = isolateInference(*module);
  if (failed(expandGradients(*module)))
    return llvm::createStringError("the gradients in `" + program.model + "` cannot be expanded");
  auto [before, after] = llvm::StringRef(embedded::skeleton).split(kModelMark);
  return (before + modelText(infer, program, key) + after).str();
}

} // namespace voltaic::python
