#include "runtime/cli/SelfDescription.h"
#include "runtime/cli/StandardStreams.h"
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "tools/voltaic/BenchInference.h"
#include "tools/voltaic/Commands.h"
#include "tools/voltaic/FirstSteps.h"
#include "tools/voltaic/Output.h"
#include "tools/voltaic/Sparsify.h"
#include "tools/voltaic/Verify.h"
#include "tools/voltaic/runs/Commands.h"

#include <CLI/CLI.hpp>
#include <llvm/Support/ErrorHandling.h>

#include <set>

namespace voltaic::driver {
namespace {

using Words = std::vector<std::string>;
using WordSet = std::set<std::string>;

/// Of words for an option, to CLI11.
constexpr int kAnyNumber = -1;
constexpr const char *kRunHelp = "A run's folder, or its name in .voltaic/runs";

class CommandLine {
public:
  CommandLine() {
    app.require_subcommand(1);
    app.footer("`voltaic FILE.vt` is short for `voltaic run FILE.vt`.\n"
               "`voltaic help COMMAND` lists a command's options.");
    addInit();
    addRun();
    addCheck();
    addInfo();
    addCompile("compile", ".so", "Write a library that trains and infers, and a C header");
    addCompile("compile-train", ".train.so", "The same as compile, into FILE.train.so");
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
    CLI::App &command = *app.add_subcommand("version", "Print the version");
    addJson(command);
    command.callback([this] { action = [this] { return version(json); }; });
  }

  int execute(Words words) {
    if (rt::describesItself(app, words))
      return kSuccess;
    return rt::parseWords(app, normalize(std::move(words))) ? action() : kSuccess;
  }

private:
  /// Adds a command that reads a file.
  CLI::App &add(const std::string &name, const std::string &summary, const std::string &fileHelp,
                std::function<int(const Input &)> perform) {
    CLI::App &command = *app.add_subcommand(name, summary);
    command.add_option("file", file, fileHelp)->type_name("FILE");
    rt::addSettingFlags(command, settingFlags);
    command.callback([this, perform = std::move(perform)] {
      action = [this, &perform] { return perform(input()); };
    });
    return command;
  }

  Input input() const {
    rt::Settings settings = rt::resolveSettings(settingFlags);
    std::filesystem::path path = file.empty() ? settings.program : std::filesystem::path(file);
    if (path.empty())
      rt::fail<rt::UsageError>("name a file, or a `--config` that has a `program`");
    return {std::move(path), std::move(settings), json, kernelFlags, ranks};
  }

  void addJson(CLI::App &command) { command.add_flag("--json", json, "Print results as JSON"); }

  void addKernelFlags(CLI::App &command) {
    const auto choose = [this](const std::string &name) {
      kernelFlags.kernels = name == "onednn" ? schema::Kernels::OneDnn : schema::Kernels::Voltaic;
    };
    command
        .add_option_function<std::string>(
            "--kernels", choose,
            "Who computes contractions (default: voltaic); oneDNN does not promise the same bits")
        ->transform(CLI::IsMember({"voltaic", "onednn"}, CLI::ignore_case));
    command.add_flag("--tune", kernelFlags.tunes,
                     "Time each kernel's tilings and cache the best; never changes the result");
  }

  void addTuningThreads(CLI::App &command) {
    rt::addThreadsFlag(command, kernelFlags.threads)
        ->description("The number to tune for")
        ->needs("--tune");
  }

  void addSelection(CLI::App &command, Selection &selection, const std::string &target) {
    addKernelFlags(command);
    command.add_option("--model", selection.model, "The model to take, if there are several")
        ->type_name("NAME");
    command
        .add_option("--cpu-target", selection.cpuTarget,
                    "The processors to compile for (default: " + target + ")")
        ->check(CLI::IsMember(
            {"portable", "native", "x86-64-v3", "x86-64-v4", "x86-64-v4-on-v3", "aarch64"}));
  }

  void addRun() {
    CLI::App &command =
        add("run", "Run a script: train, infer, save and print", "A .vt file",
            [this](const Input &input) {
              return sweeps.empty() ? run(input, runOptions) : sweep(input, runOptions, sweeps);
            });
    rt::addRunFlags(command, runOptions);
    addKernelFlags(command);
    command.add_flag("--check-numerics", runOptions.checksNumerics,
                     "If a step makes a NaN or an infinity, find the operation where it began");
    command
        .add_option("--sweep", sweeps, "Make a run for each value, or each combination of several")
        ->type_name("NAME=A,B,C")
        ->allow_extra_args(false);
    addJson(command);
  }

  void addCheck() {
    CLI::App &command = add("check", "Report every error that shows without training", "A .vt file",
                            [this](const Input &input) { return check(input, quiet, readsStdin); });
    command.add_flag("--stdin", readsStdin, "Take FILE's text from stdin, as an editor holds it");
    command.add_flag("--quiet", quiet, "Print only errors and warnings");
    addJson(command);
  }

  void addInfo() {
    addJson(add("info", "Show weights, work and memory",
                "A .vt file, a compiled library or a checkpoint", info));
  }

  void addCompile(const std::string &name, const std::string &extension,
                  const std::string &summary) {
    CLI::App &command = add(name, summary, "A .vt file", [this, extension](const Input &input) {
      compileOptions.defaultExtension = compileOptions.makesProgram ? "" : extension;
      return compile(input, compileOptions);
    });
    command
        .add_option("-o,--output", compileOptions.output,
                    "Where to write (default: FILE" + extension + ", beside the source)")
        ->type_name("PATH");
    addSelection(command, compileOptions.selection, "portable");
    addTuningThreads(command);
    rt::addRanksFlag(command, ranks);
    command
        .add_option("--cuda", compileOptions.cuda,
                    "Add code for NVIDIA GPUs from this architecture on, or for `native`; alone it "
                    "means " +
                        defaultArchitectureName())
        ->type_name("[sm_NN]");
    rt::addWeightsFlag(
        command, compileOptions.weights,
        "Embed these, so that the library infers with no runtime; pruned ones infer faster");
    command.add_option("--emit", compileOptions.emit, "Print one stage of the compiler instead")
        ->check(CLI::IsMember(stageNames()));
    command
        .add_flag("--exe", compileOptions.makesProgram,
                  "Write one program instead, which trains on a machine without Voltaic")
        ->excludes("--emit");
    command
        .add_option("--depfile", compileOptions.depfile, "List the files read, for Make or Ninja")
        ->type_name("PATH")
        ->excludes("--emit");
    command.add_flag("--rust")->description("Accepted as in Volta; changes nothing");
  }

  void addExplain() {
    CLI::App &command = add(
        "explain", "Show the CPU's plan: fusion, layouts, tiles and memory, and why", "A .vt file",
        [this](const Input &input) { return explainPlan(input, explainOptions); });
    addSelection(command, explainOptions.selection, "native");
    addTuningThreads(command);
    rt::addRanksFlag(command, ranks);
    rt::addWeightsFlag(command, explainOptions.weights,
                       "Show how these would infer, once embedded");
    command
        .add_option("--entry", explainOptions.entry,
                    "Such as evaluate or infer (default: train, if the model is trained)")
        ->type_name("NAME");
    addJson(command);
  }

  void addBench() {
    CLI::App &command = add("bench", "Time training steps", "A .vt file or a compiled library",
                            [this](const Input &input) {
                              return benchOptions.weights.empty()
                                         ? bench(input, benchOptions)
                                         : benchInference(input, benchOptions);
                            });
    rt::addWeightsFlag(command, benchOptions.weights, "Time inference with these instead");
    addSelection(command, benchOptions.selection, "native");
    rt::addDeviceFlags(command, benchOptions.threads, benchOptions.device);
    command.add_option("--warmup", benchOptions.warmupSteps, "Steps to run before timing")
        ->check(CLI::Range(0, 10'000'000).description(""))
        ->type_name("N")
        ->capture_default_str();
    command.add_option("--seconds", benchOptions.seconds, "How long to time steps for")
        ->check(CLI::Range(0.0, 3600.0).description(""))
        ->type_name("S")
        ->capture_default_str();
    addJson(command);
  }

  void addProfile() {
    CLI::App &command =
        add("profile", "Time each kernel of a training step, and show the peak memory",
            "A .vt file or a compiled library", [this](const Input &input) {
              return profile(input, profileSelection, profileOptions);
            });
    addSelection(command, profileSelection, "native");
    rt::addProfileFlags(command, profileOptions);
    addJson(command);
  }

  void addSparsify() {
    CLI::App &command =
        add("sparsify", "Prune weights by magnitude, for faster inference", "A .vt file",
            [this](const Input &input) { return sparsify(input, sparsifyOptions); });
    rt::addWeightsFlag(command, sparsifyOptions.weights, "The trained weights")->required();
    command
        .add_option("--pattern", sparsifyOptions.pattern,
                    "Two of each four inputs, an input of 32 outputs, or whole input channels")
        ->transform(CLI::IsMember({"2:4", "block", "channel"}, CLI::ignore_case))
        ->required();
    command.add_option("--sparsity", sparsifyOptions.sparsity, "The share to prune, such as 0.75")
        ->type_name("SHARE");
    command.add_option("--only", sparsifyOptions.only, "Prune just the weights that match")
        ->type_name("NAMES")
        ->allow_extra_args(false);
    command.add_option("--skip", sparsifyOptions.skip, "Leave out the weights that match")
        ->type_name("NAMES")
        ->allow_extra_args(false);
    command
        .add_option("-o,--output", sparsifyOptions.output,
                    "Where to write (default: FILE.sparse.safetensors, beside the source)")
        ->type_name("PATH");
    command.add_option("--model", sparsifyOptions.model, "The model to take, if there are several")
        ->type_name("NAME");
    rt::addDeviceFlags(command, sparsifyOptions.threads, sparsifyOptions.device);
    addJson(command);
  }

  void addExportPy() {
    CLI::App &command = add("export-py", "Print a PyTorch program that infers alike", "A .vt file",
                            [this](const Input &input) { return exportPy(input, exportOptions); });
    command.add_option("-o,--output", exportOptions.output, "Where to write instead")
        ->type_name("PATH");
    command.add_option("--model", exportOptions.model, "The model to take, if there are several")
        ->type_name("NAME");
  }

  void addInit() {
    CLI::App &command = *app.add_subcommand("init", "Make a small project that trains at once");
    command.add_option("folder", file, "Where (default: here); files that exist are kept")
        ->type_name("DIR");
    command.callback([this] { action = [this] { return init(file); }; });
  }

  void addDoctor() {
    CLI::App &command =
        *app.add_subcommand("doctor", "Check this machine, and say how to mend each fault");
    command.add_flag("--strict", strict, "Exit with 1 on a warning too");
    addJson(command);
    command.callback([this] { action = [this] { return doctor(json, strict); }; });
  }

  void addExtract() {
    CLI::App &command = *app.add_subcommand(
        "extract",
        "List published weights, and write the script of an MLP, GPT-2, Llama or ResNet");
    command
        .add_option("file", extractOptions.weights,
                    "A safetensors or GGUF file, an index of shards, or a model's folder")
        ->type_name("FILE")
        ->required();
    command
        .add_option("-o,--output", extractOptions.output,
                    "Where to write (default: FILE's name with .vt, here)")
        ->type_name("PATH");
    addJson(command);
    command.callback([this] { action = [this] { return extractModel(extractOptions, json); }; });
  }

  void addVerify() {
    CLI::App &command =
        *app.add_subcommand("verify", "Replay a run from its folder, and compare every bit");
    command.add_option("run", verifyOptions.run, kRunHelp)->type_name("RUN")->required();
    rt::addStepFlag(command, "--from-step", verifyOptions.fromStep,
                    "Begin at the newest checkpoint up to step N");
    command.add_option("--data", verifyOptions.dataFolder, "The folder that holds the data now")
        ->type_name("DIR")
        ->check(CLI::Validator(CLI::ExistingDirectory).description(""));
    rt::addDeviceFlags(command, verifyOptions.threads, verifyOptions.device);
    command.get_option("--device")->description("Where to compute (default: cpu)");
    command.add_flag("--quiet", verifyOptions.quiet, "Show no progress");
    command.add_flag("--json", verifyOptions.json, "Print results as JSON");
    command.callback([this] { action = [this] { return verify(verifyOptions); }; });
  }

  /// Adds a command that reads from `fewest` to `most` runs.
  CLI::App &addReader(CLI::App &parent, const std::string &name, const std::string &summary,
                      int fewest, int most, void (*perform)(const RunsOptions &)) {
    CLI::App &command = *parent.add_subcommand(name, summary);
    command
        .add_option("run", runsOptions.runs,
                    most == kAnyNumber ? "Runs, or folders that hold some" : kRunHelp)
        ->type_name("RUN")
        ->expected(fewest, most)
        ->required(fewest > 0);
    command.callback([this, perform] {
      action = [this, perform] {
        runsOptions.json = json;
        perform(runsOptions);
        return kSuccess;
      };
    });
    return command;
  }

  void addRuns() {
    CLI::App &runs = *app.add_subcommand("runs", "List, show, compare and export past runs");
    runs.require_subcommand(1);
    CLI::App &list = addReader(runs, "list", "List runs (default: all in .voltaic/runs)", 0,
                               kAnyNumber, listRuns);
    list.add_option("--group-by", runsOptions.groupBy,
                    "Give the mean and deviation of the runs that share this setting")
        ->type_name("NAME")
        ->delimiter(',')
        ->allow_extra_args(false);
    addJson(list);
    addJson(addReader(runs, "show", "Show a run's result and provenance", 1, 1, showRun));
    addJson(addReader(runs, "diff", "Show what differs between two runs", 2, 2, diffRuns));
    CLI::App &exporter =
        addReader(runs, "export", "Write metrics as CSV or Zarr", 1, kAnyNumber, exportRuns);
    exporter
        .add_option("-o,--output", runsOptions.output,
                    "A .csv file or a .zarr folder (default: CSV on stdout)")
        ->type_name("PATH");
    exporter.add_option("--format", runsOptions.format, "If the output's name does not tell")
        ->check(CLI::IsMember({"csv", "zarr"}));
  }

  void addReport() {
    CLI::App &command = addReader(app, "report", "Write an HTML page of curves and settings", 1,
                                  kAnyNumber, reportRuns);
    command.add_option("-o,--output", runsOptions.output, "Where to write (default: report.html)")
        ->type_name("FILE");
    addJson(command);
  }

  Words commandNames() const {
    Words names{"help"};
    for (const CLI::App *command : app.get_subcommands({}))
      names.push_back(command->get_name());
    return names;
  }

  /// Puts a command of `app` first, whichever of Volta's spellings was used.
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

  /// Gives a bare `--cuda` its value, lest it take the file that follows for one.
  void completeCudaFlag(Words &words) const {
    const CLI::App *command = app.get_subcommand(words[0]);
    for (auto word = words.begin(); word != words.end(); ++word) {
      if (*word != "--cuda")
        continue;
      if (command->get_option_no_throw("--device"))
        rt::fail<rt::UsageError>("`--cuda` is for `compile`; give `{}` `--device cuda`", words[0]);
      const auto next = std::next(word);
      if (next == words.end() || next->starts_with('-') || looksLikeFile(*next))
        *word += "=" + defaultArchitectureName();
    }
  }

  static bool looksLikeFile(const std::string &word) {
    std::error_code ignored;
    return word.ends_with(".vt") || word.find_first_of("/\\") != std::string::npos ||
           std::filesystem::exists(word, ignored);
  }

  CLI::App app{"Voltaic compiles neural networks into native trainers.", "voltaic"};
  std::function<int()> action;
  std::string file;
  bool json = false;
  bool quiet = false;
  bool readsStdin = false;
  bool strict = false;
  rt::SettingFlags settingFlags;
  ScriptOptions runOptions;
  Words sweeps;
  CompileOptions compileOptions;
  KernelFlags kernelFlags;
  int64_t ranks = 1;
  ExplainOptions explainOptions;
  BenchOptions benchOptions;
  Selection profileSelection;
  rt::ProfileOptions profileOptions;
  SparsifyOptions sparsifyOptions;
  ExportOptions exportOptions;
  ExtractOptions extractOptions;
  VerifyOptions verifyOptions;
  RunsOptions runsOptions;
};

int execute(Words words) {
  if (!words.empty() && (words[0] == "--bench-infer" || words[0] == "--tune-matmul")) {
    printLine(fmt::format("`{}` is retired: use `voltaic bench FILE`", words[0]));
    return kSuccess;
  }
  return CommandLine().execute(std::move(words));
}

[[noreturn]] void onFatalLlvmError(void *, const char *reason, bool) {
  rt::printError(fmt::format("a fault in Voltaic's compiler, not in your program: {}", reason));
  std::_Exit(kFailure);
}

} // namespace
} // namespace voltaic::driver

int main(int argc, char **argv) {
  using namespace voltaic::driver;
  llvm::install_fatal_error_handler(onFatalLlvmError);
  voltaic::rt::reserveStandardStreams();
  try {
    const int code = execute({argv + 1, argv + argc});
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
