// Applies the settings that can still change once a program is compiled.
#include "runtime/abi/Fields.h"
#include "runtime/cli/Flags.h"
#include "runtime/runs/Recipe.h"
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "runtime/support/Text.h"

#include <fmt/ranges.h>

#include <cmath>
#include <map>

namespace voltaic::rt {
namespace {

[[noreturn]] void failValue(const Override &entry, std::string_view expected) {
  fail<UsageError>("{}: `{}` must be {}, not `{}`", entry.origin, entry.name, expected,
                   entry.value);
}

/// Digits may be grouped with `_`, as in a program.
template <typename T>
std::optional<T> parseValue(const Override &entry) {
  std::string text = entry.value;
  std::erase(text, '_');
  return parseNumber<T>(text);
}

int64_t toCount(const Override &entry, int64_t lowest) {
  std::optional<int64_t> count = parseValue<int64_t>(entry);
  if (const auto real = parseValue<double>(entry);
      !count && real && std::abs(*real) < 0x1p53 && *real == std::floor(*real))
    count = static_cast<int64_t>(*real);
  if (!count || *count < lowest)
    failValue(entry, fmt::format("a whole number, {} or more", lowest));
  return *count;
}

std::string toPath(const Override &entry) {
  const std::string_view path = trim(entry.value, "\"");
  if (path.empty())
    failValue(entry, "a path");
  return std::filesystem::absolute(path).lexically_normal().string();
}

struct Target {
  const Artifact &artifact;
  schema::TrainingT &training;
  schema::DatasetT &dataset;
};

void setRate(const Target &target, const Override &entry) {
  const auto &ports = target.artifact.entry({EntryKind::Train}).inputs;
  if (std::ranges::none_of(
          ports, [](const auto &port) { return port->role == schema::Role::LearningRate; }))
    fail<UsageError>("{}: `{}` is a schedule that is compiled into {}; compile again to change it",
                     entry.origin, entry.name, target.artifact.name());
  const auto rate = static_cast<float>(parseValue<double>(entry).value_or(0));
  if (!(rate > 0) || std::isinf(rate))
    failValue(entry, "a number above 0 (a schedule must be compiled in)");
  target.training.lr = rate;
}

void setSource(const Target &target, const Override &entry) {
  const schema::DatasetKind kind = target.dataset.kind;
  if (kind == schema::DatasetKind::Arrays)
    fail<UsageError>("{}: the data of {} is `inputs` and `targets`, not a `source`", entry.origin,
                     target.artifact.name());
  if (kind == schema::DatasetKind::Synthetic || kind == schema::DatasetKind::Xor)
    fail<UsageError>("{}: {} was compiled for generated data; compile again to give it a `source`",
                     entry.origin, target.artifact.name());
  target.dataset.source = toPath(entry);
}

template <bool kIsTarget, std::string schema::FieldT::*kFile>
void setArrayFile(const Target &target, const Override &entry) {
  schema::DatasetT &dataset = target.dataset;
  schema::FieldT &field = kIsTarget ? *dataset.target : *dataset.inputs.front();
  if ((field.*kFile).empty() || (!kIsTarget && dataset.inputs.size() > 1))
    fail<UsageError>("{}: `{}` was not one file when {} was compiled; compile again to change it",
                     entry.origin, entry.name, target.artifact.name());
  field.*kFile = toPath(entry);
}

void setValidationShare(const Target &target, const Override &entry) {
  target.dataset.val_split = parseValue<double>(entry).value_or(-1);
  if (!(target.dataset.val_split >= 0 && target.dataset.val_split < 1))
    failValue(entry, "at least 0 and below 1");
}

bool toFlag(const Override &entry) {
  if (!equalsIgnoringCase(entry.value, "true") && !equalsIgnoringCase(entry.value, "false"))
    failValue(entry, "true or false");
  return equalsIgnoringCase(entry.value, "true");
}

void setShuffle(const Target &target, const Override &entry) {
  target.dataset.shuffle = toFlag(entry);
}

void setLastBatch(const Target &target, const Override &entry) {
  target.training.last_batch = toFlag(entry) ? schema::LastBatch::Dropped : schema::LastBatch::Kept;
}

void setDevice(const Target &target, const Override &entry) {
  const auto device = parseDevice(trim(entry.value, "\""));
  if (!device)
    failValue(entry, "cpu, cuda or auto");
  target.training.device = *device;
}

template <int64_t schema::TrainingT::*kField, int64_t kLowest>
void setCount(const Target &target, const Override &entry) {
  target.training.*kField = toCount(entry, kLowest);
}

template <int64_t schema::TrainingT::*kField>
void setLength(const Target &target, const Override &entry) {
  target.training.epochs = target.training.steps = -1;
  setCount<kField, 0>(target, entry);
}

const std::map<std::string_view, void (*)(const Target &, const Override &)> kSetters = {
    {"train.epochs", setLength<&schema::TrainingT::epochs>},
    {"train.steps", setLength<&schema::TrainingT::steps>},
    {"train.lr", setRate},
    {"train.device", setDevice},
    {"train.drop_last", setLastBatch},
    {"train.seed", setCount<&schema::TrainingT::seed, 0>},
    {"train.eval_every", setCount<&schema::TrainingT::eval_every, 1>},
    {"train.log_every", setCount<&schema::TrainingT::log_every, 1>},
    {"train.checkpoint_every", setCount<&schema::TrainingT::checkpoint_every, 1>},
    {"dataset.source", setSource},
    {"dataset.test_source",
     [](const Target &target, const Override &entry) {
       target.dataset.test_source = toPath(entry);
     }},
    {"dataset.inputs", setArrayFile<false, &schema::FieldT::file>},
    {"dataset.targets", setArrayFile<true, &schema::FieldT::file>},
    {"dataset.test_inputs", setArrayFile<false, &schema::FieldT::test_file>},
    {"dataset.test_targets", setArrayFile<true, &schema::FieldT::test_file>},
    {"dataset.val_split", setValidationShare},
    {"dataset.shuffle", setShuffle},
};

/// Records the override, so that compiling from the recipe gives this same program.
void addToRecipe(schema::ProgramT &program, const Override &entry) {
  if (!program.recipe)
    return;
  std::erase_if(program.recipe->overrides, [&](const auto &old) {
    return old->name == entry.name || (isLength(old->name) && isLength(entry.name));
  });
  addOverride(*program.recipe, entry.name, entry.value);
}

void record(schema::ProgramT &program, const Override &entry) {
  addToRecipe(program, entry);
  if (isLength(entry.name))
    std::erase_if(program.settings,
                  [other = entry.name == "train.steps" ? "epochs" : "steps"](const auto &old) {
                    return old->name == other || old->name == std::string("train.") + other;
                  });
  recordSetting(program, {{}, entry.name, entry.value, entry.origin});
}

/// Whether the override only repeats the value that the code was compiled with.
bool repeats(const schema::ProgramT &program, const Override &entry) {
  const auto number = parseValue<double>(entry);
  return std::ranges::any_of(program.compiled_values, [&](const auto &compiled) {
    return compiled->name == entry.name &&
           (trim(compiled->value, "\"") == trim(entry.value, "\"") ||
            (number && number == parseValue<double>({"", compiled->value, ""})));
  });
}

void apply(const Artifact &artifact, schema::ProgramT &program, const Override &entry) {
  // One config file may serve both for compiling and for training.
  const bool isSchedule = entry.name == "train.lr" && !parseValue<double>(entry);
  if ((isSchedule || !kSetters.contains(entry.name)) && repeats(program, entry))
    return;
  if (!program.training || !program.dataset)
    fail<UsageError>("{}: {} does not train, so it has no `{}`", entry.origin, artifact.name(),
                     entry.name);
  if (const auto setter = kSetters.find(entry.name); setter != kSetters.end()) {
    setter->second({artifact, *program.training, *program.dataset}, entry);
    record(program, entry);
    // The recipe pins the buckets, since the compiler would choose others for other data.
    if (const schema::DatasetT &data = *program.dataset;
        data.kind == schema::DatasetKind::Ragged && entry.name.ends_with("source"))
      addToRecipe(program, {"dataset.buckets",
                            fmt::to_string(fmt::join(data.inputs.front()->buckets, " ")), ""});
    return;
  }
  std::vector<std::string_view> names;
  for (const auto &setter : kSetters)
    names.push_back(setter.first);
  fail<UsageError>(
      "{}: `{}` cannot be set once the code is compiled; pass it to `voltaic compile`. "
      "These can: {}",
      entry.origin, entry.name, fmt::join(names, ", "));
}

} // namespace

schema::ProgramT applySettings(const Artifact &artifact, const Settings &settings) {
  const schema::ProgramT *compiled = artifact.manifest().program.get();
  schema::ProgramT program = compiled ? *compiled : schema::ProgramT();
  if (!settings.program.empty() &&
      settings.program.filename() != std::filesystem::path(program.source_name).filename())
    warn(fmt::format("the config is for {}, but {} was compiled from {}", settings.program.string(),
                     artifact.name(), program.source_name));
  const std::filesystem::path folder = std::filesystem::path(artifact.name()).parent_path();
  program.source_name = folder / program.source_name;
  if (program.dataset)
    schema::forEachPath(*program.dataset, [&](std::string &path) {
      if (std::error_code absent; std::filesystem::exists(folder / path, absent))
        path = folder / path;
    });
  if (settings.memory && (program.memory == 0 || program.memory > *settings.memory))
    fail<UsageError>(
        "{} was compiled {}, and its plan is fixed; give `--memory` to `voltaic compile`",
        artifact.name(),
        program.memory == 0 ? "without a budget" : "for " + showBytes(program.memory));
  for (const Override &entry : settings.overrides)
    apply(artifact, program, entry);
  if (settings.seed && program.training)
    apply(artifact, program, {"train.seed", std::to_string(*settings.seed), settings.seedOrigin});
  return program;
}

void requireDataFiles(const schema::DatasetT &dataset) {
  if (!dataset.named.empty())
    return;
  schema::forEachPath(dataset, [&](const std::string &path) {
    const bool isArray = dataset.kind == schema::DatasetKind::Arrays;
    if (std::error_code absent; !std::filesystem::exists(path, absent))
      fail("cannot read {}: there is no such file beside the library or in the working directory; "
           "say where it is with `--set dataset.{}=FILE`{}",
           path, isArray ? "inputs" : (path == dataset.source ? "source" : "test_source"),
           isArray ? " and its like" : "");
  });
}

} // namespace voltaic::rt
