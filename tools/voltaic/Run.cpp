#include "tools/voltaic/Run.h"

#include "runtime/data/Adopt.h"
#include "runtime/data/Inputs.h"
#include "runtime/data/Outputs.h"
#include "runtime/formats/Masks.h"
#include "runtime/formats/Records.h"
#include "runtime/runs/RecordedDefaults.h"
#include "runtime/step/Model.h"
#include "runtime/train/RunFolder.h"
#include "runtime/train/StartingWeights.h"
#include "tools/voltaic/Cache.h"
#include "tools/voltaic/CheckNumerics.h"
#include "tools/voltaic/Device.h"
#include "tools/voltaic/KnownWeights.h"
#include "tools/voltaic/Lineage.h"
#include "tools/voltaic/Output.h"
#include "tools/voltaic/OutputPlaces.h"
#include "tools/voltaic/Rehearsal.h"
#include "tools/voltaic/Tune.h"
#include "tools/voltaic/Verify.h"
#include "tools/voltaic/WeightStore.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <map>
#include <set>

namespace voltaic::driver {
namespace {

/// Ends the script where its training was paused or interrupted.
struct Suspended {
  Ending ending;
};

std::vector<float> rowOf(const rt::Array &array, int64_t row) {
  std::vector<float> values;
  for (int64_t column = 0; column < array.rowWidth(); ++column)
    values.push_back(static_cast<float>(array.at(row * array.rowWidth() + column)));
  return values;
}

Json toJson(const std::vector<std::string> &cells) {
  Json items = Json::array();
  for (const std::string &cell : cells) {
    const std::optional<double> number = rt::parseCell(cell);
    items.push_back(number ? Json(*number) : Json(cell));
  }
  return items;
}

class RunHost : public IdleHost {
public:
  RunHost(Session &session, ScriptOptions options, const Input &input, OutputPlaces places)
      : session(session), options(std::move(options)), json(input.json),
        kernelFlags(input.kernelFlags), places(std::move(places)) {
    this->options.dataWarningsShown = true;
  }

  /// Throws now, before any work, if a GPU is demanded and cannot be had.
  void chooseDevices(const frontend::Script &script) {
    if (options.device)
      placementOf(*options.device);
    for (const auto &lowered : script.programs)
      placementOf(*lowered);
  }

  void setEncoding(const frontend::ModelEncoding &encoding) override {
    store.setEncoding(encoding);
  }

  void print(const std::string &text) override {
    if (json)
      printJson({{"print", text}});
    else
      printLine(text);
  }

  void train(const LoweredProgram &unmasked) override {
    const rt::Weights start = store.weightsOf(unmasked);
    std::optional<LoweredProgram> masked;
    if (!rt::maskedNames(start).empty())
      masked = withMasks(unmasked, start);
    const LoweredProgram &lowered = masked ? *masked : unmasked;
    const rt::Artifact artifact = masked ? compile(lowered) : compiled(lowered);
    std::vector<std::string> settings;
    for (const auto &setting : lowered.program.settings)
      settings.push_back(fmt::format("{} {} ({})", setting->name, setting->value, setting->origin));
    progress(fmt::format("settings: {}", fmt::join(settings, ", ")));
    if (lowered.trainIndex == 0)
      options.runDir = rt::chooseRunFolder(options, lowered.program.source_name);
    schema::ProgramT program = session.withRecipe(lowered);
    rt::adoptEncoding(*program.dataset, store.savedEncoding());
    rt::RunOptions placed = options;
    placed.device = placementOf(lowered).device;
    placed.continuesEarlierTrain = !lineage.sourcesOf(lowered).empty();
    placed.recordsSameProgram = [&](const std::filesystem::path &folder) {
      return recordsSameProgram(folder, unmasked);
    };
    if (options.checksNumerics)
      placed.inspectNonFinite = [&](rt::Executor &executor, const rt::Call &step) {
        progress("replaying the step that diverged, one operation at a time");
        session.diagnostics().add(findNonFiniteOperation(lowered, session.files(), executor, step));
      };
    rt::TrainResult result =
        rt::train(artifact, program, placed, start, static_cast<int>(lowered.trainIndex));
    rt::printResult(result, json);
    if (!result.complete())
      throw Suspended{result.outcome == rt::Outcome::Paused ? Ending::Paused : Ending::Interrupted};
    store.put(lowered, std::move(result.weights));
    store.noteTraining(lowered, std::move(result.encoding));
    lineage.train(lowered);
  }

  void printTensors(const LoweredProgram &lowered,
                    const std::vector<std::string> &pieces) override {
    std::string text = pieces.front();
    for (auto [index, tensor] : llvm::enumerate(model(lowered)->compute()))
      text += rt::showTensor(tensor) + pieces[index + 1];
    print(text);
  }

  void saveTensor(const LoweredProgram &lowered, const std::vector<int64_t> &shape,
                  const std::string &written) override {
    const std::string path = places.toWrite(written);
    rt::writeTensor(path, model(lowered)->compute().front());
    progress(fmt::format("saved a tensor of the shape {} to {}", rt::showShape(shape), path));
  }

  void generate(const LoweredProgram &lowered, const frontend::Generation &generation) override {
    const schema::EncodingT encoding = store.encodingOf(lowered);
    const std::vector<int32_t> prompt =
        promptTokens(generation, encoding, *lowered.program.dataset);
    const auto sampler = inferrer(lowered);
    std::string text;
    const auto show = [&](int32_t token) {
      const std::string piece = token < std::ssize(encoding.characters)
                                    ? encoding.characters[token]
                                    : fmt::format("{}{}", text.empty() ? "" : " ", token);
      text += piece;
      if (!json)
        driver::print(piece);
    };
    if (!generation.text.empty() || !generation.tokens.empty())
      std::ranges::for_each(prompt, show);
    sampler->generate(prompt, generation.length, show);
    if (json)
      printJson({{"model", lowered.program.model}, {"generated", text}});
    else
      printLine("");
  }

  void inferRows(const LoweredProgram &lowered, const Cells &rows) override {
    const std::vector<rt::Array> parts = inferrer(lowered)->infer(
        rt::readInputCells(rows, lowered.inputs, store.encodingOf(lowered)));
    for (int64_t row = 0; row < std::ssize(rows); ++row) {
      std::string line = fmt::format("[{}] ->", fmt::join(rows[row], ", "));
      Json outputs = Json::array();
      for (const rt::Array &part : parts) {
        line += fmt::format(" [{:.4f}]", fmt::join(rowOf(part, row), ", "));
        outputs.push_back(rowOf(part, row));
      }
      if (json)
        printJson({{"model", lowered.program.model},
                   {"input", toJson(rows[row])},
                   {"output", parts.size() == 1 ? outputs[0] : outputs}});
      else
        printLine(line);
    }
  }

  void inferFile(const LoweredProgram &lowered, const std::string &input,
                 const std::string &written) override {
    const std::string output = places.toWrite(written, lowered.outputParts);
    const int64_t rows =
        inferrer(lowered)->inferFile(places.toRead(input), output, store.encodingOf(lowered));
    progress(fmt::format("wrote {} to {}", counted(rows, "prediction"), output));
  }

  void save(const LoweredProgram &lowered, const std::string &written) override {
    const std::string path = places.toWrite(written);
    // Only compiled code can draw the weights that have no value yet.
    rt::Weights weights = store.weightsOf(lowered);
    if (!store.hasAllOf(lowered))
      weights = modelOf(compile(withMasks(lowered, weights)), lowered, weights)->weights();
    schema::EncodingT encoding = store.savedEncoding();
    encoding.initial = store.isInitial(lowered);
    rt::writeWeights(path, weights, encoding);
    lineage.save(lowered, path);
    progress(fmt::format("saved {} to {}", lowered.program.model, path));
  }

  void load(const LoweredProgram &lowered, const std::string &written) override {
    const std::string path = places.toRead(written);
    store.put(lowered, rt::readSoundWeights(path, manifestOf(lowered)));
    store.noteLoad(lowered, rt::readEncoding(path).value_or(schema::EncodingT()));
    lineage.load(lowered, path);
  }

private:
  const Placement &placementOf(schema::Device wanted) {
    auto found = placements.find(wanted);
    if (found == placements.end()) {
      found = placements.emplace(wanted, place(wanted)).first;
      announce(found->second.choice);
    }
    return found->second;
  }

  const Placement &placementOf(const LoweredProgram &lowered) {
    return placementOf(options.device.value_or(deviceOf(lowered)));
  }

  rt::Artifact compile(const LoweredProgram &lowered) {
    const pipeline::Options target =
        withKernels({"native", placementOf(lowered).cudaArchitecture}, lowered, kernelFlags,
                    options.threads, options.quiet);
    return compileCached(lowered, target, options.quiet);
  }

  const rt::Artifact &compiled(const LoweredProgram &lowered) {
    auto found = artifacts.find(&lowered);
    if (found == artifacts.end())
      found = artifacts.emplace(&lowered, compile(lowered)).first;
    return found->second;
  }

  std::unique_ptr<rt::Model> model(const LoweredProgram &lowered) {
    return modelOf(compiled(lowered), lowered, store.weightsOf(lowered));
  }

  /// The CPU skips the zeros of pruned weights, which takes a library of their own.
  std::unique_ptr<rt::Model> inferrer(const LoweredProgram &lowered) {
    const rt::Weights weights = store.weightsOf(lowered);
    if (rt::maskedNames(weights).empty() || placementOf(lowered).device != schema::Device::Cpu)
      return modelOf(compiled(lowered), lowered, weights);
    return modelOf(compile(withSparseKernels(lowered, weights)), lowered, weights);
  }

  std::unique_ptr<rt::Model> modelOf(const rt::Artifact &artifact, const LoweredProgram &lowered,
                                     const rt::Weights &weights) {
    auto made = std::make_unique<rt::Model>(artifact, weights, lowered.seed, options.threads,
                                            placementOf(lowered).device);
    // Training says for itself where it runs.
    if (!lowered.program.training)
      announce(made->deviceChoice());
    return made;
  }

  void announce(const std::string &choice) {
    if (!choice.empty() && announced.insert(choice).second)
      progress(choice);
  }

  void progress(const std::string &line) const {
    if (!options.quiet)
      fmt::print(stderr, "{}\n", line);
  }

  Session &session;
  ScriptOptions options;
  bool json;
  KernelFlags kernelFlags;
  OutputPlaces places;
  WeightStore store;
  Lineage lineage;
  std::map<const LoweredProgram *, rt::Artifact> artifacts;
  std::map<schema::Device, Placement> placements;
  std::set<std::string> announced;
};

/// Describes the data as the run that is to be resumed has read it.
class ResumingHost : public IdleHost {
public:
  ResumingHost(const ScriptOptions &options, const std::string &sourceName) {
    if (!options.resume)
      return;
    const auto folder = options.runDir.empty() ? rt::findLatestRun(sourceName) : options.runDir;
    isOfFirstRelease = folder && rt::beganUnderFirstRelease(rt::RunFiles(*folder));
  }

  std::vector<std::string> describe(schema::DatasetT &dataset,
                                    const frontend::DatasetHints &hints) override {
    std::vector<std::string> warnings = IdleHost::describe(dataset, hints);
    if (isOfFirstRelease)
      rt::chooseAxesByRank(dataset);
    return warnings;
  }

private:
  bool isOfFirstRelease = false;
};

void warnOfIdleFlags(Session &session, const ScriptOptions &options) {
  if (!session.trains() && (options.resume || options.stopAfter || !options.runDir.empty() ||
                            !options.onMetrics.empty() || options.checksNumerics))
    session.diagnostics().warning(
        {}, "this script trains nothing, so `--run-dir`, `--resume`, "
            "`--stop-after`, `--on-metrics` and `--check-numerics` have no effect");
  const auto skips = [](const auto &setting) {
    return setting->name == "on_nonfinite" && setting->value == "skip";
  };
  for (const auto &lowered : session.script().programs)
    if (options.checksNumerics && std::ranges::any_of(lowered->program.settings, skips))
      session.diagnostics()
          .warning({}, fmt::format("`{}` trains with `on_nonfinite skip`, so `--check-numerics` "
                                   "has no step to check",
                                   lowered->program.model))
          .help("add `--set train.on_nonfinite=stop`");
}

} // namespace

Ending runScript(const Input &input, const ScriptOptions &options, Outputs outputs) {
  Session session(input);
  RunHost host(session, options, input,
               OutputPlaces(outputs == Outputs::InRunFolder ? options.runDir / "outputs" : ""));
  ResumingHost describer(options, session.file().name());
  if (session.evaluate(describer)) {
    warnOfIdleFlags(session, options);
    rehearse(session, options.runDir, /*replacesFiles=*/outputs == Outputs::AsWritten);
  } else {
    // What is left of a faulty script is its prints, which help to find the cause.
    session.script().run(host, session.diagnostics());
  }
  if (!session.report())
    return Ending::Failed;
  host.chooseDevices(session.script());
  try {
    session.script().run(host, session.diagnostics());
  } catch (const Suspended &suspended) {
    return suspended.ending;
  }
  return session.report() ? Ending::Finished : Ending::Failed;
}

int run(const Input &input, const ScriptOptions &options) {
  const Ending ending = runScript(input, options, Outputs::AsWritten);
  return ending == Ending::Finished || ending == Ending::Paused ? kSuccess : kFailure;
}

} // namespace voltaic::driver
