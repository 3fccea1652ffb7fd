// What a run's result depends on, so that a resume can be refused when any of it has changed.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace voltaic::rt {

/// Pairs of a name and a value, both of which can be shown to the user.
using Facts = std::vector<std::pair<std::string, std::string>>;

/// A checkpoint that names no release was written by this one.
inline constexpr const char *kFirstRelease = "0.1.0";

struct Identity {
  /// The names of the facts whose values are hashes.
  static constexpr const char *kModel = "compiled model";
  static constexpr const char *kData = "data";
  static constexpr const char *kStart = "starting weights";
  /// The version of the numerics contract that the code was compiled for.
  static constexpr const char *kNumerics = "numerics version";
  /// The number of the `train` statement, from 1, which decides the run's key.
  static constexpr const char *kStatement = "train statement";
  /// The library that computes contractions. This fact is absent with Voltaic's own kernels.
  static constexpr const char *kKernels = "kernels";
  /// This fact is `int8` if any product runs in that, and is otherwise absent.
  static constexpr const char *kPrecision = "precision";
  /// Whether each epoch leaves rows out. The first release did not record it.
  static constexpr const char *kDropLast = "drop_last";

  Facts facts;
  /// The program's settings. They decide nothing, but explain a change of the compiled model.
  Facts settings;
  /// The compiler's release. Another release may compile the same script to a corrected model.
  std::string release = kFirstRelease;
  /// The manifest's `abi1_graph_hash`, which an earlier run may have recorded. It is not stored.
  std::string abi1Model = {};

  bool hasModelOf(const Identity &earlier) const;

  /// Whether a difference between the two models may be a correction that another release has made.
  bool mayCorrect(const Identity &earlier) const;

  /// Returns an empty string if there is no such fact.
  std::string valueOf(std::string_view name) const;

  /// Takes the earlier value of a fact that both have, and says whether that changed it.
  bool adopt(std::string_view name, const Identity &earlier);

  /// Describes each difference in a phrase.
  std::vector<std::string> changesSince(const Identity &earlier) const;
  /// Throws an `Error` that lists the differences, if there are any.
  void requireSameAs(const Identity &earlier, const std::string &folder) const;
};

} // namespace voltaic::rt
