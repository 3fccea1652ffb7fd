#include "runtime/cli/Flags.h"

#include "runtime/support/Error.h"
#include "runtime/support/Processor.h"
#include "runtime/support/Text.h"

#include <CLI/CLI.hpp>
#include <fmt/ranges.h>

namespace voltaic::rt {
namespace {

/// Adds an option whose text `parse` turns into an optional value. A text that gives none is
/// refused with a message that says what was `expected`.
template <typename Target, typename Parse>
CLI::Option *addParsed(CLI::App &command, const std::string &flag, Target &target, Parse parse,
                       const std::string &expected, const std::string &help) {
  const auto take = [=, &target](const std::string &text) {
    const auto parsed = parse(text);
    if (!parsed)
      throw CLI::ValidationError(flag, fmt::format("expected {}, not `{}`", expected, text));
    const auto value = *parsed;
    target = value;
  };
  return command.add_option_function<std::string>(flag, take, help);
}

/// Parses in decimal and refuses overflow, whereas CLI11 would read `010` as 8.
template <typename Target>
CLI::Option *addInteger(CLI::App &command, const std::string &flag, Target &target, int64_t lowest,
                        int64_t highest, const std::string &help) {
  const auto parse = [=](std::string_view text) {
    const auto value = parseNumber<int64_t>(text);
    return value >= lowest && value <= highest ? value : std::nullopt;
  };
  const std::string expected = fmt::format("a whole number from {} to {}", lowest, highest);
  return addParsed(command, flag, target, parse, expected, help)->type_name("N");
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
  addParsed(command, "--memory", flags.memory, parseBytes, std::string(kExpectedSize),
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
  addParsed(command, "--device", device, parseDevice, "cpu, cuda or auto",
            "Where to compute (default: the program's `device`); never changes the result")
      ->type_name("cpu|cuda|auto");
}

void addProfileFlags(CLI::App &command, ProfileOptions &options) {
  addDeviceFlags(command, options.threads, options.device);
  addInteger(command, "--steps", options.steps, 1, 10'000'000, "Time this many steps");
  const auto parseSeconds = [](std::string_view text) {
    const auto seconds = parseNumber<double>(text);
    return seconds > 0.0 && seconds <= 3600.0 ? seconds : std::nullopt;
  };
  addParsed(command, "--seconds", options.seconds, parseSeconds, "a number above 0 and up to 3600",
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
