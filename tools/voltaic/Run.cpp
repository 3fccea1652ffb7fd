#include "runtime/train/Model.h"
#include "tools/voltaic/Cache.h"
#include "tools/voltaic/Output.h"
#include "tools/voltaic/Rehearsal.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <map>

namespace voltaic::driver {
namespace {

/// Ends the script where its training was paused or interrupted.
struct Suspended {
  int exitCode;
};

class RunHost : public IdleHost {
public:
  RunHost(rt::RunOptions options, bool json) : options(std::move(options)), json(json) {}

  void print(const std::string &text) override {
    if (json)
      printJson({{"print", text}});
    else
      printLine(text);
  }

  void train(const LoweredProgram &lowered) override {
    const rt::Artifact &artifact = compiled(lowered);
    std::vector<std::string> settings;
    for (const auto &setting : lowered.program.settings)
      settings.push_back(fmt::format("{} {} ({})", setting->name, setting->value, setting->origin));
    progress(fmt::format("settings: {}", fmt::join(settings, ", ")));
    if (lowered.trainIndex == 0)
      options.runDir = rt::chooseRunFolder(options, lowered.program.source_name);
    rt::TrainResult result = rt::train(artifact, lowered.program, options, weightsOf(lowered),
                                       static_cast<int>(lowered.trainIndex));
    rt::printResult(result, json);
    if (!result.complete())
      throw Suspended{result.outcome == rt::Outcome::Paused ? kSuccess : kFailure};
    weightsOf(lowered) = std::move(result.weights);
  }

  void inferRows(const LoweredProgram &lowered,
                 const std::vector<std::vector<float>> &rows) override {
    std::vector<float> inputs;
    for (const std::vector<float> &row : rows)
      inputs.insert(inputs.end(), row.begin(), row.end());
    const std::vector<float> outputs = model(lowered).infer(inputs);
    const size_t width = outputs.size() / rows.size();
    for (size_t i = 0; i < rows.size(); ++i) {
      const std::vector<float> output(&outputs[i * width], &outputs[i * width] + width);
      if (json)
        printJson({{"model", lowered.program.model}, {"input", rows[i]}, {"output", output}});
      else
        printLine(
            fmt::format("[{}] -> [{:.4f}]", fmt::join(rows[i], ", "), fmt::join(output, ", ")));
    }
  }

  void inferFile(const LoweredProgram &lowered, const std::string &input,
                 const std::string &output) override {
    const int64_t rows = model(lowered).inferFile(input, output);
    progress(fmt::format("wrote {} to {}", counted(rows, "prediction"), output));
  }

  void save(const LoweredProgram &lowered, const std::string &path) override {
    // Only compiled code can draw the weights that have no value yet.
    rt::ThreadPool pool(options.threads);
    rt::Executor executor(compiled(lowered), pool);
    rt::setWeights(executor, weightsOf(lowered), lowered.seed);
    rt::writeWeights(path, rt::getWeights(executor));
    progress(fmt::format("saved {} to {}", lowered.program.model, path));
  }

  void load(const LoweredProgram &lowered, const std::string &path) override {
    weightsOf(lowered) = rt::readWeights(path, manifestOf(lowered));
  }

private:
  rt::Weights &weightsOf(const LoweredProgram &lowered) { return weights[lowered.program.model]; }

  const rt::Artifact &compiled(const LoweredProgram &lowered) {
    auto found = artifacts.find(&lowered);
    if (found == artifacts.end())
      found = artifacts.emplace(&lowered, compileCached(lowered, {"native"}, options.quiet)).first;
    return found->second;
  }

  rt::Model model(const LoweredProgram &lowered) {
    return {compiled(lowered), weightsOf(lowered), lowered.seed, options.threads};
  }

  void progress(const std::string &line) const {
    if (!options.quiet)
      fmt::print(stderr, "{}\n", line);
  }

  rt::RunOptions options;
  bool json;
  std::map<std::string, rt::Weights> weights;
  std::map<const LoweredProgram *, rt::Artifact> artifacts;
};

void warnOfIdleFlags(Session &session, const rt::RunOptions &options) {
  const bool trains = std::ranges::any_of(session.script().programs, [](const auto &lowered) {
    return bool(lowered->program.training);
  });
  if (!trains && (options.resume || options.stopAfter || !options.runDir.empty()))
    session.diagnostics().warning({}, "this script trains nothing, so `--run-dir`, `--resume` and "
                                      "`--stop-after` have no effect");
}

} // namespace

int run(const Input &input, const rt::RunOptions &options) {
  Session session(input);
  RunHost host(options, input.json);
  if (session.evaluate()) {
    warnOfIdleFlags(session, options);
    rehearse(session, options.runDir);
  } else {
    // What is left of a faulty script is its prints, which help to find the cause.
    session.script().run(host, session.diagnostics());
  }
  if (!session.report())
    return kFailure;
  try {
    session.script().run(host, session.diagnostics());
  } catch (const Suspended &suspended) {
    return suspended.exitCode;
  }
  return session.report() ? kSuccess : kFailure;
}

} // namespace voltaic::driver
