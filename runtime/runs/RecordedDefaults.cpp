#include "runtime/runs/RecordedDefaults.h"

#include "runtime/abi/Fields.h"
#include "runtime/runs/Recipe.h"
#include "runtime/support/File.h"
#include "runtime/support/Json.h"
#include "runtime/support/Text.h"

namespace voltaic::rt {
namespace {

using schema::LastBatch;

/// The settings whose defaults have changed between releases.
struct Defaults {
  bool shuffle;
  LastBatch lastBatch;
  /// There is no `minDelta` if it follows the scale of the loss.
  std::optional<double> minDelta;
};

/// Release 0.1 recorded no `drop_last`, but the length of a run in epochs shows what it did.
LastBatch inferLastBatch(const Json &manifest, int64_t batch) {
  const auto epochs =
      parseNumber<int64_t>(manifest.value("/settings/epochs/value"_json_pointer, ""));
  const int64_t rows = manifest.at("data").at("rows").at("train");
  if (epochs.value_or(0) <= 0 || rows % batch == 0 || manifest.at("settings").contains("buckets"))
    return LastBatch::DroppedUnlessPadded;
  return manifest.at("total_steps").get<int64_t>() / *epochs == rows / batch ? LastBatch::Dropped
                                                                             : LastBatch::Kept;
}

Defaults recordedIn(const Json &manifest, const schema::TrainingT &training) {
  const Json &facts = manifest.at("identity");
  Defaults recorded{facts.at("shuffle") == "true", training.last_batch, std::nullopt};
  if (!facts.contains(Identity::kDropLast))
    recorded.lastBatch = inferLastBatch(manifest, training.rows_per_step);
  else if (facts.at(Identity::kDropLast) == "true")
    recorded.lastBatch = LastBatch::Dropped;
  const std::string stopping = facts.value("early_stopping", "");
  if (const size_t space = stopping.find(' '); space != std::string::npos)
    recorded.minDelta = parseNumber<double>(stopping.substr(space + 1));
  return recorded;
}

std::optional<Defaults> findDefaults(const schema::ProgramT &program, const RunFiles &run,
                                     const RunFiles &first) {
  try {
    if (std::filesystem::exists(run.manifestFile()))
      return recordedIn(parseJson(readFile(run.manifestFile())), *program.training);
    if (beganUnderFirstRelease(first))
      return Defaults{!program.dataset->named.empty() || schema::hasWindows(*program.dataset),
                      LastBatch::DroppedUnlessPadded, program.training->min_delta};
  } catch (const Json::exception &) {
    // A damaged manifest is reported later, when the run is resumed.
    return std::nullopt;
  }
  return std::nullopt;
}

} // namespace

bool beganUnderFirstRelease(const RunFiles &first) {
  if (std::error_code absent; !std::filesystem::is_regular_file(first.manifestFile(), absent))
    return false;
  const Json manifest = parseJson(readFile(first.manifestFile()));
  const Json::json_pointer release("/processes/0/versions/compiler");
  return manifest.contains(release) && manifest.at(release) == kFirstRelease;
}

void chooseAxesByRank(schema::DatasetT &dataset) {
  for (const auto &input : dataset.inputs)
    if (dataset.standardize && input->shape.size() >= 2)
      input->statistics_axis = schema::statisticsAxis(input->shape.size(), -1);
}

schema::ProgramT withRecordedDefaults(schema::ProgramT program, const RunFiles &run,
                                      const RunFiles &first) {
  const std::optional<Defaults> recorded = findDefaults(program, run, first);
  if (!recorded)
    return program;
  const auto originOf = [&](std::string_view name) {
    const auto found = std::ranges::find(program.settings, name, &schema::SettingT::name);
    return found == program.settings.end() ? "" : (*found)->origin;
  };
  const auto record = [&](const char *name, std::string value) {
    recordSetting(program, {{}, name, std::move(value), std::string(kRecordedOrigin)});
  };
  if (originOf("shuffle") == "default" &&
      std::exchange(program.dataset->shuffle, recorded->shuffle) != recorded->shuffle)
    record("shuffle", fmt::to_string(recorded->shuffle));

  schema::TrainingT &training = *program.training;
  if (originOf("drop_last").empty() && training.last_batch == LastBatch::Kept) {
    training.last_batch = recorded->lastBatch;
    if (training.last_batch == LastBatch::Dropped)
      record("drop_last", "true");
  }
  if (training.scales_min_delta && recorded->minDelta) {
    training.scales_min_delta = false;
    training.min_delta = *recorded->minDelta;
    record("early_stopping", fmt::format("{} {}", training.patience, training.min_delta));
  }
  return program;
}

} // namespace voltaic::rt
