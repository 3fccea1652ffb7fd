// Declares a model's members so that its layers get the paths that a weights file has for them.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace voltaic::extract {

/// A path is empty, or names and numbers that each end in a dot, as in `encoder.0.`.
class Members {
public:
  /// `layer` is an expression. Throws if the language cannot spell the path.
  void add(const std::string &path, std::string layer);
  /// Returns the expression for the layer at `path` within `net`, once all have been added.
  std::string reach(const std::string &path) const;

  /// Returns the models that only hold layers, and then the header and members of `net`.
  std::string declareNet() const;

private:
  using Holders = std::vector<std::string>;

  bool isList() const { return layer.empty() && named.empty(); }
  std::string lines(Holders &holders) const;
  std::string value(Holders &holders) const;
  std::string list(Holders &holders) const;

  std::string layer;
  std::map<std::string, Members> named;
  std::map<unsigned, Members> numbered;
};

} // namespace voltaic::extract
