#include "runtime/cli/Flags.h"

#include "runtime/support/Error.h"
#include "runtime/support/Processor.h"
#include "runtime/support/Text.h"

#include <CLI/CLI.hpp>
#include <fmt/ranges.h>

namespace voltaic::rt {
namespace {

/// Parses in decimal and refuses overflow, whereas CLI11 would read `010` as 8.
template <typename Target>
CLI::Option *addInteger(CLI::App &command, const std::string &flag, Target &target, int64_t lowest,
                        int64_t highest, const std::string &help) {
  const auto take = [=, &target](const std::string &text) {
    const auto value = parseNumber<int64_t>(text);
    if (!value || *value < lowest || *value > highest)
      throw CLI::ValidationError(
          flag,
          fmt::format("expected a whole number from {} to {}, not `{}`", lowest, highest, text));
    const int64_t number = *value;
    target = number;
  };
  return command.add_option_function<std::string>(flag, take, help)->type_name("N");
}

} // namespace

void addSettingFlags(CLI::App &command, SettingFlags &flags) {
  command
      .add_option("--set", flags.assignments,
                  "Override a variable or a property, as in train.epochs=3")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  command.add_option("--config", flags.config, "Read such settings from a YAML file")
      ->type_name("FILE");
  addInteger(command, "--seed", flags.seed, 0, INT64_MAX,
             "The seed of the weights, the data order and dropout");
  const auto takeMemory = [&flags](const std::string &text) {
    flags.memory = parseBytes(text);
    if (!flags.memory)
      throw CLI::ValidationError("--memory",
                                 fmt::format("expected {}, not `{}`", kExpectedSize, text));
  };
  command
      .add_option_function<std::string>(
          "--memory", takeMemory,
          "The memory that the plan must fit, as in 2GiB; never changes the result")
      ->type_name("SIZE");
}

CLI::Option *addThreadsFlag(CLI::App &command, int &threads) {
  return addInteger(command, "--threads", threads, 1, kMaxThreads,
                    "Threads to use (default: the physical cores); never changes the result");
}

CLI::Option *addWeightsFlag(CLI::App &command, std::filesystem::path &weights,
                            const std::string &help) {
  return command.add_option("--weights", weights, help)
      ->type_name("FILE")
      ->check([](const std::string &name) { return name.empty() ? "the name is empty" : ""; });
}

void addRanksFlag(CLI::App &command, int64_t &ranks) {
  constexpr int64_t kMaxRanks = 4096;
  addInteger(command, "--ranks", ranks, 1, kMaxRanks,
             "Share each batch among this many processes of mpirun; never changes the result");
}

bool parseWords(CLI::App &program, const std::vector<std::string> &words) {
  std::string fault;
  try {
    program.parse(std::vector(words.rbegin(), words.rend()));
    return true;
  } catch (const CLI::Success &request) {
    program.exit(request);
    return false;
  } catch (const CLI::ExtrasError &) {
    // CLI11's own message would list the extra arguments backwards.
    fault = fmt::format("not expected here: {}", fmt::join(program.remaining(true), " "));
  } catch (const CLI::ParseError &error) {
    fault = error.what();
  }
  const std::vector<CLI::App *> commands = program.get_subcommands();
  fail<UsageError>("{} (see `{} help{}`)", fault, program.get_name(),
                   commands.empty() ? "" : " " + commands.front()->get_name());
}

std::optional<schema::Device> parseDevice(std::string_view name) {
  for (const schema::Device device : schema::EnumValuesDevice())
    if (equalsIgnoringCase(name, schema::EnumNameDevice(device)))
      return device;
  return equalsIgnoringCase(name, "gpu") ? std::optional(schema::Device::Cuda) : std::nullopt;
}

void addDeviceFlags(CLI::App &command, int &threads, std::optional<schema::Device> &device) {
  addThreadsFlag(command, threads);
  const auto takeDevice = [&device](const std::string &name) {
    device = parseDevice(name);
    if (!device)
      throw CLI::ValidationError("--device", "expected cpu, cuda or auto, not `" + name + "`");
  };
  command
      .add_option_function<std::string>(
          "--device", takeDevice,
          "Where to compute (default: the program's `device`); never changes the result")
      ->type_name("cpu|cuda|auto");
}

void addProfileFlags(CLI::App &command, ProfileOptions &options) {
  addDeviceFlags(command, options.threads, options.device);
  addInteger(command, "--steps", options.steps, 1, 10'000'000, "Time this many steps");
  const auto takeSeconds = [&options](const std::string &text) {
    options.seconds = parseNumber<double>(text).value_or(0);
    if (!(options.seconds > 0 && options.seconds <= 3600))
      throw CLI::ValidationError("--seconds",
                                 "expected a number above 0 and up to 3600, not `" + text + "`");
  };
  command
      .add_option_function<std::string>("--seconds", takeSeconds,
                                        "Time steps for this long (default: 2)")
      ->type_name("S")
      ->excludes("--steps");
}

void addStepFlag(CLI::App &command, const std::string &flag, int64_t &step,
                 const std::string &help) {
  addInteger(command, flag, step, 0, INT32_MAX, help);
}

void addRunFlags(CLI::App &command, RunOptions &options) {
  addDeviceFlags(command, options.threads, options.device);
  command
      .add_option_function<std::string>(
          "--run-dir", [&options](const std::string &folder) { options.runDir = folder; },
          "The run's folder (default: a new one in .voltaic/runs)")
      ->type_name("DIR");
  command.add_flag("--resume", options.resume,
                   "Continue the run in --run-dir, or else this program's latest");
  addInteger(command, "--stop-after", options.stopAfter, 0, INT32_MAX,
             "Save and stop after step N");
  command
      .add_option("--on-metrics", options.onMetrics,
                  "Give each line of metrics.jsonl to this shell command's standard input")
      ->type_name("COMMAND")
      ->check([](const std::string &text) { return text.empty() ? "the command is empty" : ""; });
  command.add_flag("--quiet", options.quiet, "Show no progress");
}

} // namespace voltaic::rt
