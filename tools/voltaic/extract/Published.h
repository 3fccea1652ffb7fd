// What a weights file, and the config.json beside it, tell of a model.
#pragma once

#include "runtime/weights/Listing.h"

#include <optional>

namespace voltaic::extract {

class Published {
public:
  /// Throws if there is a config.json that cannot be read.
  explicit Published(const rt::Listing &listing);

  bool isGguf() const { return listing.isGguf; }
  const std::vector<rt::ListedTensor> &tensors() const { return listing.tensors; }
  bool has(const std::string &tensor) const { return find(tensor) != nullptr; }
  /// Throws unless the tensor is there, with so many axes and some elements.
  const std::vector<int64_t> &shapeOf(const std::string &tensor, size_t rank) const;
  /// What comes before `ending` in the first name that has it: nothing, or a path and its dot.
  std::optional<std::string> prefixOf(const std::string &ending) const;
  /// How many of `BEFORE0AFTER`, `BEFORE1AFTER` and so on are tensors.
  int64_t countNumbered(const std::string &before, const std::string &after) const;

  /// A setting from GGUF's metadata or config.json, whose nested keys are joined by dots. These
  /// throw for one of the other kind.
  std::optional<double> number(const std::string &key) const;
  std::optional<std::string> text(const std::string &key) const;
  /// Throws if the setting names another kind of model than `expected`.
  void requireKind(const std::string &key, std::string_view expected) const;

private:
  const rt::Tensor *find(const std::string &tensor) const;
  template <typename Value>
  std::optional<Value> setting(const std::string &key, std::string_view kind) const;

  const rt::Listing &listing;
  rt::Metadata settings;
  std::string origin;
};

} // namespace voltaic::extract
