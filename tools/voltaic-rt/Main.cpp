// The thin runtime: trains, evaluates and runs compiled artifacts, with no compiler in it.
#include "runtime/cli/Flags.h"
#include "runtime/cli/ManPage.h"
#include "runtime/cli/OutputGuard.h"
#include "runtime/data/Adopt.h"
#include "runtime/data/Outputs.h"
#include "runtime/step/Model.h"
#include "runtime/step/Stepper.h"
#include "runtime/support/Console.h"
#include "runtime/support/Counted.h"
#include "runtime/support/Error.h"
#include "runtime/support/Json.h"
#include "runtime/train/StartingWeights.h"
#include "tools/voltaic-rt/Carried.h"

#include <CLI/CLI.hpp>

using namespace voltaic;
using namespace voltaic::rt;

namespace {

enum ExitCode { kSuccess = 0, kFailure = 1, kBadUsage = 2 };

using Words = std::vector<std::string>;

struct Arguments {
  std::string artifact, input, output;
  std::filesystem::path weights;
  SettingFlags settings;
  RunOptions run;
  ProfileOptions profile;
  bool json = false;
};

/// The artifact, and its program as the flags have changed it.
struct Loaded {
  explicit Loaded(const Arguments &arguments)
      : settings(resolveSettings(arguments.settings)), artifact(Artifact::load(arguments.artifact)),
        program(applySettings(artifact, settings)) {}

  Weights weightsFrom(const std::filesystem::path &file) const {
    return file.empty() ? Weights() : readSoundWeights(file, artifact.manifest());
  }
  const schema::DatasetT &dataset() const {
    requireTraining(program, artifact);
    requireDataFiles(*program.dataset);
    return *program.dataset;
  }
  std::unique_ptr<Model> model(const Arguments &arguments) const {
    const schema::TrainingT training = program.training ? *program.training : schema::TrainingT();
    const int64_t seed = program.training ? training.seed : settings.seed.value_or(training.seed);
    auto made = std::make_unique<Model>(artifact, weightsFrom(arguments.weights), seed,
                                        arguments.run.threads,
                                        arguments.run.device.value_or(training.device));
    if (!made->deviceChoice().empty() && !arguments.run.quiet)
      fmt::print(stderr, "{}\n", made->deviceChoice());
    return made;
  }

  Settings settings;
  Artifact artifact;
  schema::ProgramT program;
};

StartingWeights startOf(const Loaded &loaded, const std::filesystem::path &given) {
  if (!given.empty())
    return {loaded.weightsFrom(given), readPreprocessing(given), {}, {}};
  const auto &embedded = loaded.program.embedded;
  if (embedded && !embedded->file.empty())
    fail(
        "the weights inside {} only infer; to train on from them, give {} with `--weights`, and to "
        "start afresh, compile without them",
        loaded.artifact.name(), embedded->file);
  StartingWeights start = readLoads(loaded.artifact);
  if (!start.lacking.empty())
    fail("{} with `--weights`", start.reason);
  if (embedded && start.weights.empty())
    warn("the weights inside the library only infer, so training starts afresh; to train on from "
         "them, give their file with `--weights`");
  return start;
}

ExitCode runTrain(const Arguments &arguments) {
  Loaded loaded(arguments);
  loaded.dataset();
  StartingWeights start = startOf(loaded, arguments.weights);
  if (start.preprocessing)
    adoptPreprocessing(*loaded.program.dataset, *start.preprocessing);
  const TrainResult result =
      train(loaded.artifact, loaded.program, arguments.run, std::move(start.weights));
  printResult(result, arguments.json);
  return result.outcome == Outcome::Interrupted ? kFailure : kSuccess;
}

ExitCode runEval(const Arguments &arguments) {
  const Loaded loaded(arguments);
  const schema::DatasetT &dataset = loaded.dataset();
  printMetrics(loaded.model(arguments)->evaluate(dataset, readPreprocessing(arguments.weights)),
               arguments.json);
  return kSuccess;
}

void checkOutput(const Arguments &arguments, const Loaded &loaded) {
  OutputGuard guard;
  guard.protect(arguments.input, "the input");
  guard.protect(arguments.weights, "the weights");
  guard.protect(arguments.artifact, "the library");
  guard.protect(arguments.settings.config, "the config");
  if (loaded.program.dataset)
    guard.protectData(*loaded.program.dataset);
  const auto &ports = loaded.artifact.entry({schema::EntryKind::Infer}).outputs;
  for (const auto &file :
       predictionFiles(arguments.output,
                       std::ranges::count(ports, schema::Role::Prediction, &schema::PortT::role)))
    guard.check(file);
}

ExitCode runInfer(const Arguments &arguments) {
  const Loaded loaded(arguments);
  checkOutput(arguments, loaded);
  const auto &embedded = loaded.program.embedded;
  if (arguments.weights.empty() && !(embedded && embedded->preprocessing))
    fail<UsageError>("--weights is required, since {} was compiled without any",
                     arguments.artifact);
  if (arguments.weights.empty() && embedded->rounds_inputs)
    fail<UsageError>("--weights is required, since the weights inside {} take f32 inputs, and some "
                     "of the model's, such as timestamps, need more digits",
                     arguments.artifact);
  const int64_t rows = loaded.model(arguments)->inferFile(
      arguments.input, arguments.output,
      arguments.weights.empty() ? *embedded->preprocessing
                                : choosePreprocessing(readPreprocessing(arguments.weights),
                                                      loaded.program.dataset.get()));
  if (arguments.json)
    fmt::print("{}\n", toText(Json{{"rows", rows}, {"output", arguments.output}}));
  else if (!arguments.run.quiet)
    fmt::print(stderr, "wrote {} to {}\n", counted(rows, "row"), arguments.output);
  return kSuccess;
}

ExitCode runProfile(const Arguments &arguments) {
  const Loaded loaded(arguments);
  loaded.dataset();
  fmt::print("{}", describeProfile(profile(loaded.artifact, loaded.program, arguments.profile),
                                   arguments.json));
  return kSuccess;
}

std::string versionText() {
  return fmt::format("voltaic-rt {} (ABI {}, numerics {})", VOLTAIC_VERSION, VOLTAIC_ABI_VERSION,
                     VOLTAIC_NUMERICS_VERSION);
}

ExitCode runVersion(const Arguments &arguments) {
  const Json json = {{"version", VOLTAIC_VERSION},
                     {"abi", VOLTAIC_ABI_VERSION},
                     {"numerics", VOLTAIC_NUMERICS_VERSION}};
  fmt::print("{}\n", arguments.json ? toText(json) : versionText());
  return kSuccess;
}

class CommandLine {
public:
  CommandLine() {
    if (!carried.empty()) {
      arguments.artifact = carried;
      app.name(carried.filename());
      app.description("Trains and runs the model that `voltaic compile --exe` has put into it.");
      app.footer(fmt::format("With no command it trains. `{} train --help` lists the options.",
                             app.get_name()));
    }
    app.require_subcommand(0, 1);
    app.set_version_flag("-v,--version", versionText());

    CLI::App &train = addArtifactCommand("train", "Train the model", runTrain);
    addWeights(train, "Start from these weights");
    addRunFlags(train, arguments.run);

    CLI::App &eval = addArtifactCommand("eval", "Print the metrics of each split", runEval);
    addWeights(eval, "The weights to evaluate")->required();
    addDeviceFlags(eval, arguments.run.threads, arguments.run.device);

    CLI::App &infer = addArtifactCommand("infer", "Predict for each row of a file", runInfer);
    addWeights(infer, "The weights to predict with, unless the library has them");
    infer.add_option("--input", arguments.input, "A CSV, TSV or NPY file of inputs")
        ->type_name("FILE")
        ->required();
    infer.add_option("--output", arguments.output, "The CSV, TSV or NPY file to write")
        ->type_name("FILE")
        ->required();
    addDeviceFlags(infer, arguments.run.threads, arguments.run.device);
    infer.add_flag("--quiet", arguments.run.quiet, "Show no progress");

    addProfileFlags(
        addArtifactCommand("profile", "Time a training step and each of its kernels", runProfile),
        arguments.profile);

    addCommand("version", "Print the version", runVersion);
  }

  ExitCode run(Words words) {
    if (printManPageOrCompletions(app, words))
      return kSuccess;
    if (!words.empty() && words.front() == "help") {
      words.erase(words.begin());
      words.emplace_back("--help");
    }
    if (!carried.empty() && (words.empty() || isCommandsFlag(words.front())))
      words.insert(words.begin(), "train");
    if (!parseWords(app, words))
      return kSuccess;
    if (chosen)
      return chosen(arguments);
    fmt::print("{}", app.help());
    return kSuccess;
  }

private:
  using Command = ExitCode (*)(const Arguments &);

  bool isCommandsFlag(const std::string &word) const {
    return word.starts_with('-') && !app.get_option_no_throw(word);
  }

  CLI::App &addCommand(const std::string &name, const std::string &help, Command command) {
    CLI::App &added = *app.add_subcommand(name, help)->ignore_case();
    added.callback([this, command] { chosen = command; });
    added.add_flag("--json", arguments.json, "Print the result as JSON");
    return added;
  }

  CLI::App &addArtifactCommand(const std::string &name, const std::string &help, Command command) {
    CLI::App &added = addCommand(name, help, command);
    if (carried.empty())
      added.add_option("artifact", arguments.artifact, "A file made by `voltaic compile`")
          ->type_name("FILE")
          ->required();
    addSettingFlags(added, arguments.settings);
    return added;
  }

  CLI::Option *addWeights(CLI::App &command, const std::string &help) {
    return addWeightsFlag(command, arguments.weights,
                          help + ": safetensors, GGUF, their folder, a checkpoint or a Volta file");
  }

  CLI::App app{"Trains and runs models compiled by `voltaic compile`.", "voltaic-rt"};
  const std::filesystem::path carried = carriedArtifact();
  Arguments arguments;
  Command chosen = nullptr;
};

} // namespace

int main(int argc, char **argv) { // NOLINT(bugprone-exception-escape): only without memory.
  reserveStandardStreams();
  try {
    const ExitCode code = CommandLine().run({argv + 1, argv + argc});
    finishStandardOutput();
    return code;
  } catch (const UsageError &error) {
    printError(error.what());
    return kBadUsage;
  } catch (const std::bad_alloc &) {
    printError("out of memory");
  } catch (const std::exception &error) {
    printError(error.what());
  }
  return kFailure;
}
