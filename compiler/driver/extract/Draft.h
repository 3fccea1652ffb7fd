// A `.vt` file in the making, and the architectures that have one.
#pragma once

#include "compiler/driver/extract/Published.h"

namespace voltaic::extract {

/// Its variables come first, and then its sections. They declare `net` and a dataset of its inputs.
class Draft {
public:
  explicit Draft(std::string architecture) : architecture(std::move(architecture)) {}

  void set(std::string_view variable, std::string_view value, std::string_view comment = "");
  void setNumber(std::string_view variable, double value);
  void setFlag(std::string_view variable, bool value) { set(variable, value ? "true" : "false"); }
  void guess(std::string_view variable, std::string_view value);
  void add(std::string_view section) { sections.append("\n").append(section); }
  /// The function `activate`, for the name that transformers or timm has for it.
  void addActivation(const std::string &name);

  /// The whole file, which loads `weightsFile`.
  std::string script(const std::string &weightsFile) const;

  std::string architecture;
  /// Such as `heads = 12`.
  std::vector<std::string> guesses;

private:
  std::string variables, sections;
};

/// Each gives nothing for tensors of another architecture, and throws for a variant of its own
/// that it cannot write.
std::optional<Draft> draftGpt2(const Published &model);
std::optional<Draft> draftLlama(const Published &model);
std::optional<Draft> draftResNet(const Published &model);
std::optional<Draft> draftMlp(const Published &model);

} // namespace voltaic::extract
