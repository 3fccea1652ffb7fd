// What a run's result depends on, so that a resume can be refused when any of it has changed.
#pragma once

#include <string>
#include <utility>
#include <vector>

namespace voltaic::rt {

/// Names and values, both fit to show.
using Facts = std::vector<std::pair<std::string, std::string>>;

struct Identity {
  /// The names of the facts whose values are hashes.
  static constexpr const char *kModel = "compiled model";
  static constexpr const char *kData = "data";
  static constexpr const char *kStart = "starting weights";

  Facts facts;
  /// The program's settings. They decide nothing, but explain a change of the compiled model.
  Facts settings;

  /// Takes the earlier value of a fact that both have, and says whether that changed it.
  bool adopt(std::string_view name, const Identity &earlier);

  /// Throws an `Error` that lists the differences, if there are any.
  void requireSameAs(const Identity &earlier, const std::string &folder) const;
};

} // namespace voltaic::rt
