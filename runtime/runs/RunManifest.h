// Reads and writes a run's manifest.json, which is unrelated to an artifact's manifest.
#pragma once

#include "runtime/data/Data.h"
#include "runtime/exec/Device.h"
#include "runtime/runs/Identity.h"
#include "runtime/step/Metrics.h"
#include "runtime/support/Json.h"

namespace voltaic::rt {

class RunManifest {
public:
  static constexpr int kVersion = 1;

  /// Reads what an earlier process left in `file`, if anything. Writes nothing.
  explicit RunManifest(std::filesystem::path path);

  /// Whether it is known to belong to a script at another place.
  bool isOfOtherScript(const std::string &sourceName) const;

  /// Whether the run has this program's script, imports and overrides, apart from the length, the
  /// intervals and the device.
  bool hasSourceOf(const schema::ProgramT &program) const;

  /// Throws if the earlier file is of a format that writing would downgrade.
  void requireKnownVersion() const;
  /// Warns of an earlier file that cannot be read, and keeps it under another name.
  void setAsideIfDamaged();

  void describe(const Device &device, const schema::ProgramT &program, const Identity &identity,
                const Data &data, int64_t totalSteps);
  void setMetrics(const std::vector<SplitMetrics> &splits) {
    json["metrics"] = metricsToJson(splits);
  }
  void setSkippedSteps(int64_t count) { json["skipped_steps"] = count; }
  /// Records the time that this process spent waiting for checkpoints to be written.
  void setCheckpointTime(std::chrono::duration<double> time) {
    process["checkpoint_seconds"] = time.count();
  }

  /// `fingerprint` and `error` may be empty.
  void write(std::string_view status, int64_t step, std::string_view fingerprint = {},
             std::string_view error = {});

  /// What the earlier file says. There is no identity if it was absent, or not a run's manifest.
  std::optional<Identity> earlierIdentity;
  int64_t earlierStep = 0;

private:
  void readEarlier(const Json &earlier);

  std::filesystem::path file;
  /// This process's record is added to the earlier ones once it has trained a step.
  Json json, process;
  std::chrono::steady_clock::time_point opened = std::chrono::steady_clock::now();
  std::string started, earlierSource;
  int earlierVersion = kVersion;
  double earlierSeconds = 0;
  Json earlierSourcesOfCode, earlierProcesses = Json::array();
};

} // namespace voltaic::rt
