// `run` and `verify`.
#include "runtime/formats/Records.h"
#include "tools/voltaic/Commands.h"

namespace voltaic::cli {
namespace {

struct TextPrinter {
  void operator()(const result::Line &line) const { printLine("{}", line.text); }
  void operator()(const result::Training &training) const { rt::printResult(training.outcome); }
  void operator()(const result::Token &token) const { print(token.text); }
  void operator()(const result::Generation &) const { print("\n"); }
  void operator()(const result::Prediction &prediction) const {
    std::string line = fmt::format("[{}] ->", fmt::join(prediction.input, ", "));
    for (const std::vector<float> &output : prediction.outputs)
      line += fmt::format(" [{:.4f}]", fmt::join(output, ", "));
    printLine("{}", line);
  }
};

struct JsonPrinter {
  void operator()(const result::Line &line) const { printJson({{"print", line.text}}); }
  void operator()(const result::Training &training) const {
    rt::printResult(training.outcome, /*json=*/true);
  }
  void operator()(const result::Token &) const {}
  void operator()(const result::Generation &generation) const {
    printJson({{"model", generation.model}, {"generated", generation.text}});
  }
  void operator()(const result::Prediction &prediction) const {
    Json input = Json::array();
    for (const std::string &cell : prediction.input) {
      const std::optional<double> number = rt::parseCell(cell);
      input.push_back(number ? Json(*number) : Json(cell));
    }
    const auto &outputs = prediction.outputs;
    printJson({{"model", prediction.model},
               {"input", input},
               {"output", outputs.size() == 1 ? Json(outputs[0]) : Json(outputs)}});
  }
};

Json toJson(const Verification &verified) {
  Json differences = Json::array();
  for (const auto &[step, tensor, description] : verified.differences)
    differences.push_back(
        {{"step", step}, {"tensor", orNull(tensor)}, {"description", description}});
  return {{"run", verified.run},
          {"result", differences.empty() ? "identical" : "different"},
          {"from_step", verified.firstStep},
          {"to_step", verified.lastStep},
          {"lines", verified.lines},
          {"checkpoints", verified.checkpoints},
          {"differences", differences},
          {"needs_release", orNull(verified.neededRelease)}};
}

} // namespace

void runCommand(const Flags &flags) {
  ScriptOptions options = flags.run;
  options.kernels = flags.target.kernels;
  options.tunes = flags.target.tunes;
  const Log log{.quiet = options.quiet};
  const auto printResult = [&](const Result &result) {
    flags.json ? std::visit(JsonPrinter(), result) : std::visit(TextPrinter(), result);
  };
  if (flags.sweeps.empty()) {
    CompilationUnit unit = flags.readScript();
    const ScriptOutcome outcome = runScript(unit, options, printResult, log);
    if (outcome == ScriptOutcome::Failed || outcome == ScriptOutcome::Interrupted)
      throw ErrorsReported();
    return;
  }
  const Sweep sweep = parseSweep(flags);
  const auto printStart = [&](size_t index) {
    if (!flags.json)
      printLine("run {} of {}: {}", index + 1, sweep.points.size(), sweep.points[index].label);
  };
  runSweep(sweep, options, printResult, printStart, log);
}

void verifyCommand(const Flags &flags) {
  const Log log{.quiet = flags.quiet};
  const auto printVerification = [&](const Verification &verified) {
    if (flags.json)
      return printJson(toJson(verified));
    for (const rt::Difference &difference : verified.differences)
      printLine("different at step {}: {}", difference.step, difference.description);
    if (!verified.advice.empty())
      printLine("{}", verified.advice);
    if (verified.differences.empty())
      log.progress("compared {} of metrics, {}{}", counted(verified.lines, "line"),
                   counted(verified.checkpoints, "checkpoint"),
                   verified.hasFinalWeights ? " and the final weights" : "");
  };
  if (!verifyRun(flags.verify, printVerification, log))
    throw ErrorsReported();
  if (!flags.json)
    printLine("identical");
}

} // namespace voltaic::cli
