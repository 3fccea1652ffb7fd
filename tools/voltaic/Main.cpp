// Declares the commands and flags of `voltaic`, and calls the command that was asked for.
#include "compiler/driver/package/Package.h"
#include "compiler/schedule/Target.h"
#include "runtime/cli/ManPage.h"
#include "runtime/support/Console.h"
#include "tools/voltaic/Commands.h"

#include <CLI/CLI.hpp>
#include <llvm/Support/ErrorHandling.h>

#include <set>

namespace voltaic::cli {
namespace {

using Words = std::vector<std::string>;
using WordSet = std::set<std::string>;

constexpr int kSuccess = 0, kFailure = 1, kBadUsage = 2;

/// CLI11 takes this for no limit on the number of words of an option.
constexpr int kAnyNumber = -1;
constexpr const char *kScriptOrLibrary = "A .vt file or a compiled library";
constexpr const char *kRunHelp = "A run's folder, or its name in .voltaic/runs";

/// What `--cuda` means when it has no value.
std::string defaultArchitectureName() {
  return fmt::format("sm_{}", pipeline::kDefaultCudaArchitecture);
}

class CommandLine {
public:
  CommandLine() {
    app.require_subcommand(1);
    app.footer("`voltaic FILE.vt` is short for `voltaic run FILE.vt`.\n"
               "`voltaic help COMMAND` lists a command's options.");
    add(app, "init", "Make a small project that trains at once", initCommand)
        .add_option("folder", flags.file, "Where (default: here); files that exist are kept")
        ->type_name("DIR");
    addRun();
    addCheck();
    addJson(addForFile("info", "Show weights, work and memory", infoCommand,
                       "A .vt file, a compiled library or a checkpoint"));
    addCompile("compile", ".so", "Write a library that trains and infers, and a C header",
               compileCommand);
    addCompile("compile-train", ".train.so", "The same as compile, into FILE.train.so",
               compileTrainCommand);
    addExplain();
    addBench();
    addProfile();
    addSparsify();
    addExportPy();
    addExtract();
    addVerify();
    addRuns();
    addReport();
    addDoctor();
    addJson(add(app, "version", "Print the version", versionCommand));
  }

  int execute(Words words) {
    if (!words.empty() && (words[0] == "--bench-infer" || words[0] == "--tune-matmul")) {
      printLine("`{}` is retired: use `voltaic bench FILE`", words[0]);
      return kSuccess;
    }
    if (rt::printManPageOrCompletions(app, words) ||
        !rt::parseWords(app, normalize(std::move(words))))
      return kSuccess;
    if (takesSettings) {
      flags.settings = rt::resolveSettings(settingFlags);
      if (flags.file.empty())
        flags.file = flags.settings.program;
      if (flags.file.empty())
        rt::fail<rt::UsageError>("name a file, or a `--config` that has a `program`");
    }
    try {
      chosen(flags);
      return kSuccess;
    } catch (const ErrorsReported &) {
      return kFailure;
    }
  }

private:
  CLI::App &add(CLI::App &parent, const std::string &name, const std::string &summary,
                Command *perform) {
    return *parent.add_subcommand(name, summary)->callback([this, perform] { chosen = perform; });
  }

  /// Adds a command that reads a file, under settings that may name that file too.
  CLI::App &addForFile(const std::string &name, const std::string &summary, Command *perform,
                       const std::string &fileHelp = "A .vt file") {
    CLI::App &command = add(app, name, summary, perform);
    command.preparse_callback([this](size_t) { takesSettings = true; });
    command.add_option("file", flags.file, fileHelp)->type_name("FILE");
    rt::addSettingFlags(command, settingFlags);
    return command;
  }

  /// Adds a command that reads from `min` to `max` runs.
  CLI::App &addForRuns(CLI::App &parent, const std::string &name, const std::string &summary,
                       Command *perform, int min, int max) {
    CLI::App &command = add(parent, name, summary, perform);
    command
        .add_option("run", flags.runs,
                    max == kAnyNumber ? "Runs, or folders that hold some" : kRunHelp)
        ->type_name("RUN")
        ->expected(min, max)
        ->required(min > 0);
    return command;
  }

  void addJson(CLI::App &command) {
    command.add_flag("--json", flags.json, "Print results as JSON");
  }

  CLI::Option *addOutput(CLI::App &command, const std::string &help) {
    return command.add_option("-o,--output", flags.output, help)->type_name("PATH");
  }

  void addModel(CLI::App &command) {
    command.add_option("--model", flags.model, "The model to take, if there are several")
        ->type_name("NAME");
  }

  void addKernelFlags(CLI::App &command) {
    const auto choose = [this](const std::string &name) {
      flags.target.kernels = name == "onednn" ? schema::Kernels::OneDnn : schema::Kernels::Voltaic;
    };
    command
        .add_option_function<std::string>(
            "--kernels", choose,
            "Who computes contractions (default: voltaic); oneDNN does not promise the same bits")
        ->transform(CLI::IsMember({"voltaic", "onednn"}, CLI::ignore_case));
    command.add_flag("--tune", flags.target.tunes,
                     "Time each kernel's tilings and cache the best; never changes the result");
  }

  void addTuningThreads(CLI::App &command) {
    rt::addThreadsFlag(command, flags.target.threads)
        ->description("The number to tune for")
        ->needs("--tune");
  }

  void addTarget(CLI::App &command, const std::string &byDefault) {
    addKernelFlags(command);
    addModel(command);
    std::vector<std::string> names{"portable", "native"};
    names.insert(names.end(), schedule::kTargetNames.begin(), schedule::kTargetNames.end());
    names.insert(names.end(), schedule::kLoweredTargetNames.begin(),
                 schedule::kLoweredTargetNames.end());
    command
        .add_option("--cpu-target", flags.target.cpuTarget,
                    "The processors to compile for (default: " + byDefault + ")")
        ->check(CLI::IsMember(names));
  }

  void addRun() {
    CLI::App &command = addForFile("run", "Run a script: train, infer, save and print", runCommand);
    rt::addRunFlags(command, flags.run);
    addKernelFlags(command);
    command.add_flag("--check-numerics", flags.run.checksNumerics,
                     "If a step makes a NaN or an infinity, find the operation where it began");
    command
        .add_option("--sweep", flags.sweeps,
                    "Make a run for each value, or each combination of several")
        ->type_name("NAME=A,B,C")
        ->allow_extra_args(false);
    addJson(command);
  }

  void addCheck() {
    CLI::App &command =
        addForFile("check", "Report every error that shows without training", checkCommand);
    command.add_flag("--stdin", flags.readsStdin,
                     "Take FILE's text from stdin, as an editor holds it");
    command.add_flag("--quiet", flags.quiet, "Print only errors and warnings");
    addJson(command);
  }

  void addCompile(const std::string &name, const std::string &extension, const std::string &summary,
                  Command *perform) {
    CLI::App &command = addForFile(name, summary, perform);
    addOutput(command, "Where to write (default: FILE" + extension + ", beside the source)");
    addTarget(command, "portable");
    addTuningThreads(command);
    rt::addRanksFlag(command, flags.ranks);
    command
        .add_option("--cuda", flags.cuda,
                    "Add code for NVIDIA GPUs from this architecture on, or for `native`; alone it "
                    "means " +
                        defaultArchitectureName())
        ->type_name("[sm_NN]");
    rt::addWeightsFlag(
        command, flags.weights,
        "Embed these, so that the library infers with no runtime; pruned ones infer faster");
    command.add_option("--emit", flags.emit, "Print one stage of the compiler instead")
        ->check(CLI::IsMember(stageNames()));
    command
        .add_flag("--exe", flags.makesProgram,
                  "Write one program instead, which trains on a machine without Voltaic")
        ->excludes("--emit");
    command.add_option("--depfile", flags.depfile, "List the files read, for Make or Ninja")
        ->type_name("PATH")
        ->excludes("--emit");
    command.add_flag("--rust")->description("Accepted as in Volta; changes nothing");
  }

  void addExplain() {
    CLI::App &command = addForFile(
        "explain", "Show the plan: fusion, layouts, tiles and memory, and why", explainCommand);
    addTarget(command, "native");
    rt::addDeviceFlags(command, flags.target.threads, flags.target.device);
    command.get_option("--threads")->description("The number to tune for")->needs("--tune");
    command.get_option("--device")
        ->description("Whose plan to show; it needs no GPU (default: the program's `device`)");
    rt::addRanksFlag(command, flags.ranks);
    command
        .add_option("--cuda", flags.cuda,
                    "Show the launches and traffic for this GPU architecture; alone it means " +
                        defaultArchitectureName())
        ->type_name("[sm_NN]")
        ->excludes("--device");
    rt::addWeightsFlag(command, flags.weights, "Show how these would infer, once embedded");
    command
        .add_option("--entry", flags.entry,
                    "Such as evaluate or infer (default: train, if the model is trained)")
        ->type_name("NAME");
    addJson(command);
  }

  void addBench() {
    CLI::App &command = addForFile("bench", "Time training steps", benchCommand, kScriptOrLibrary);
    rt::addWeightsFlag(command, flags.weights, "Time inference with these instead");
    addTarget(command, "native");
    rt::addDeviceFlags(command, flags.target.threads, flags.target.device);
    command.add_option("--warmup", flags.bench.warmupSteps, "Steps to run before timing")
        ->check(CLI::Range(0, 10'000'000).description(""))
        ->type_name("N")
        ->capture_default_str();
    command.add_option("--seconds", flags.bench.seconds, "How long to time steps for")
        ->check(CLI::Range(0.0, 3600.0).description(""))
        ->type_name("S")
        ->capture_default_str();
    addJson(command);
  }

  void addProfile() {
    CLI::App &command =
        addForFile("profile", "Time each kernel of a training step, and show the peak memory",
                   profileCommand, kScriptOrLibrary);
    addTarget(command, "native");
    rt::addProfileFlags(command, flags.profile);
    addJson(command);
  }

  void addSparsify() {
    CLI::App &command =
        addForFile("sparsify", "Prune weights by magnitude, for faster inference", sparsifyCommand);
    rt::addWeightsFlag(command, flags.weights, "The trained weights")->required();
    command
        .add_option("--pattern", flags.pattern,
                    "Two of each four inputs, an input of 32 outputs, or whole input channels")
        ->transform(CLI::IsMember({"2:4", "block", "channel"}, CLI::ignore_case))
        ->required();
    command.add_option("--sparsity", flags.sparsity, "The share to prune, such as 0.75")
        ->type_name("SHARE");
    command.add_option("--only", flags.only, "Prune just the weights that match")
        ->type_name("NAMES")
        ->allow_extra_args(false);
    command.add_option("--skip", flags.skip, "Leave out the weights that match")
        ->type_name("NAMES")
        ->allow_extra_args(false);
    addOutput(command, "Where to write (default: FILE.sparse.safetensors, beside the source)");
    addModel(command);
    rt::addDeviceFlags(command, flags.target.threads, flags.target.device);
    addJson(command);
  }

  void addExportPy() {
    CLI::App &command =
        addForFile("export-py", "Print a PyTorch program that infers alike", exportPyCommand);
    addOutput(command, "Where to write instead");
    addModel(command);
  }

  void addDoctor() {
    CLI::App &command =
        add(app, "doctor", "Check this machine, and say how to mend each fault", doctorCommand);
    command.add_flag("--strict", flags.strict, "Exit with 1 on a warning too");
    addJson(command);
  }

  void addExtract() {
    CLI::App &command =
        add(app, "extract",
            "List published weights, and write the script of an MLP, GPT-2, Llama or ResNet",
            extractCommand);
    command
        .add_option("file", flags.file,
                    "A safetensors or GGUF file, an index of shards, or a model's folder")
        ->type_name("FILE")
        ->required();
    addOutput(command, "Where to write (default: FILE's name with .vt, here)");
    addJson(command);
  }

  void addVerify() {
    CLI::App &command =
        add(app, "verify", "Replay a run from its folder, and compare every bit", verifyCommand);
    command.add_option("run", flags.verify.run, kRunHelp)->type_name("RUN")->required();
    rt::addStepFlag(command, "--from-step", flags.verify.fromStep,
                    "Begin at the newest checkpoint up to step N");
    command.add_option("--data", flags.verify.dataFolder, "The folder that holds the data now")
        ->type_name("DIR")
        ->check(CLI::Validator(CLI::ExistingDirectory).description(""));
    rt::addDeviceFlags(command, flags.verify.threads, flags.verify.device);
    command.get_option("--device")->description("Where to compute (default: cpu)");
    command.add_flag("--quiet", flags.quiet, "Show no progress");
    addJson(command);
  }

  void addRuns() {
    CLI::App &runs = *app.add_subcommand("runs", "List, show, compare and export past runs");
    runs.require_subcommand(1);
    CLI::App &list = addForRuns(runs, "list", "List runs (default: all in .voltaic/runs)",
                                listRunsCommand, 0, kAnyNumber);
    list.add_option("--group-by", flags.groupBy,
                    "Give the mean and deviation of the runs that share this setting")
        ->type_name("NAME")
        ->delimiter(',')
        ->allow_extra_args(false);
    addJson(list);
    addJson(addForRuns(runs, "show", "Show a run's result and provenance", showRunCommand, 1, 1));
    addJson(addForRuns(runs, "diff", "Show what differs between two runs", diffRunsCommand, 2, 2));
    CLI::App &exporter = addForRuns(runs, "export", "Write metrics as CSV or Zarr",
                                    exportRunsCommand, 1, kAnyNumber);
    addOutput(exporter, "A .csv file or a .zarr folder (default: CSV on stdout)");
    exporter.add_option("--format", flags.format, "If the output's name does not tell")
        ->check(CLI::IsMember({"csv", "zarr"}));
  }

  void addReport() {
    CLI::App &command = addForRuns(app, "report", "Write an HTML page of curves and settings",
                                   reportCommand, 1, kAnyNumber);
    addOutput(command, "Where to write (default: report.html)")->type_name("FILE");
    addJson(command);
  }

  Words commandNames() const {
    Words names{"help"};
    for (const CLI::App *command : app.get_subcommands({}))
      names.push_back(command->get_name());
    return names;
  }

  /// Rewrites the words to begin with a command of `app`, whichever of Volta's spellings was used.
  Words normalize(Words words) const {
    if (words.empty())
      return {"--help"};
    const std::string first = CLI::detail::to_lower(words[0]);
    if (WordSet{"help", "-h", "--help"}.contains(first)) {
      words.erase(words.begin());
      words.emplace_back("--help");
      return words.size() == 1 ? words : normalize(words);
    }
    const Words commands = commandNames();
    if (first == "-v" || first == "--version")
      words[0] = "version";
    else if (std::ranges::count(commands, first))
      words[0] = first;
    else if (first.starts_with('-') || looksLikeFile(words[0]))
      words.insert(words.begin(), "run");
    else if (auto nearest = lang::nearestName(first, commands))
      rt::fail<rt::UsageError>("unknown command `{}`; did you mean `{}`?", words[0], *nearest);
    else
      rt::fail<rt::UsageError>("unknown command `{}` (see `voltaic help`)", words[0]);
    completeCudaFlag(words);
    return words;
  }

  /// Gives a bare `--cuda` its value, so that it does not take the file that follows for one.
  void completeCudaFlag(Words &words) const {
    const CLI::App *command = app.get_subcommand(words[0]);
    for (auto word = words.begin(); word != words.end(); ++word) {
      if (*word != "--cuda")
        continue;
      if (command->get_option_no_throw("--device") && !command->get_option_no_throw("--cuda"))
        rt::fail<rt::UsageError>("`--cuda` is for `compile`; give `{}` `--device cuda`", words[0]);
      const auto next = std::next(word);
      if (next == words.end() || next->starts_with('-') || looksLikeFile(*next))
        *word += "=" + defaultArchitectureName();
    }
  }

  static bool looksLikeFile(const std::string &word) {
    std::error_code ignored;
    return word.ends_with(".vt") || word.find_first_of("/\\") != std::string::npos ||
           fs::exists(word, ignored);
  }

  CLI::App app{"Voltaic compiles neural networks into native trainers.", "voltaic"};
  rt::SettingFlags settingFlags;
  Flags flags;
  Command *chosen = nullptr;
  bool takesSettings = false;
};

[[noreturn]] void onFatalLlvmError(void *, const char *reason, bool) {
  rt::printError(fmt::format("a fault in Voltaic's compiler, not in your program: {}", reason));
  std::_Exit(kFailure);
}

} // namespace

frontend::Options frontendOptions(const rt::Settings &settings, int64_t ranks) {
  frontend::Options options;
  for (const rt::Override &setting : settings.overrides)
    options.overrides.push_back({setting.name, setting.value, setting.origin, setting.line});
  options.seed = settings.seed;
  options.memory = settings.memory;
  options.ranks = ranks;
  options.seedOrigin = settings.seedOrigin;
  return options;
}

CompilationUnit Flags::readScript() const { return {file, frontendOptions(settings, ranks)}; }

} // namespace voltaic::cli

int main(int argc, char **argv) {
  using namespace voltaic::cli;
  llvm::install_fatal_error_handler(onFatalLlvmError);
  voltaic::rt::reserveStandardStreams();
  try {
    const int code = CommandLine().execute({argv + 1, argv + argc});
    voltaic::rt::finishStandardOutput();
    return code;
  } catch (const voltaic::rt::UsageError &error) {
    voltaic::rt::printError(error.what());
    return kBadUsage;
  } catch (const std::bad_alloc &) {
    voltaic::rt::printError("out of memory");
  } catch (const std::exception &error) {
    voltaic::rt::printError(error.what());
  }
  return kFailure;
}
