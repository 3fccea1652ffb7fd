// What a run's result depends on, so that a resume can be refused when any of it has changed.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace voltaic::rt {

/// Names and values, both fit to show.
using Facts = std::vector<std::pair<std::string, std::string>>;

/// The release of checkpoints that name none.
inline constexpr const char *kFirstRelease = "0.1.0";

struct Identity {
  /// The names of the facts whose values are hashes.
  static constexpr const char *kModel = "compiled model";
  static constexpr const char *kData = "data";
  static constexpr const char *kStart = "starting weights";
  /// That of the number of the `train` statement, from 1, which picks the run's key.
  static constexpr const char *kStatement = "train statement";
  /// That of the library that computes contractions. It is absent with Voltaic's own kernels.
  static constexpr const char *kKernels = "kernels";
  /// Whether each epoch leaves rows out. The first release did not record it.
  static constexpr const char *kDropLast = "drop_last";

  Facts facts;
  /// The program's settings. They decide nothing, but explain a change of the compiled model.
  Facts settings;
  /// That of the compiler. Another may make a corrected model from the same script.
  std::string release = kFirstRelease;
  /// The manifest's `abi1_graph_hash`, which an earlier run may have recorded. It is not stored.
  std::string abi1Model = {};

  bool hasModelOf(const Identity &earlier) const;

  /// Empty if there is no such fact.
  std::string valueOf(std::string_view name) const;

  /// Takes the earlier value of a fact that both have, and says whether that changed it.
  bool adopt(std::string_view name, const Identity &earlier);

  /// A phrase for each difference.
  std::vector<std::string> changesSince(const Identity &earlier) const;
  /// Throws an `Error` that lists the differences, if there are any.
  void requireSameAs(const Identity &earlier, const std::string &folder) const;
};

} // namespace voltaic::rt
