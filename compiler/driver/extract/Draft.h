// Drafts the `.vt` script of a pretrained model, for each architecture that is known.
#pragma once

#include "compiler/driver/extract/Pretrained.h"

namespace voltaic::extract {

/// A script under construction. Its variables come first, and then the sections that declare `net`
/// and a dataset of the model's inputs.
class Draft {
public:
  explicit Draft(std::string architecture) : architecture(std::move(architecture)) {}

  void set(std::string_view variable, std::string_view value, std::string_view comment = "");
  void setNumber(std::string_view variable, double value);
  void setFlag(std::string_view variable, bool value) { set(variable, value ? "true" : "false"); }
  void guess(std::string_view variable, std::string_view value);
  void add(std::string_view section) { sections.append("\n").append(section); }
  /// Adds the function `activate`, for the name that transformers or timm has for it.
  void addActivation(const std::string &name);

  /// Returns the whole script, which loads `weightsFile`.
  std::string script(const std::string &weightsFile) const;

  std::string architecture;
  /// What the weights did not tell and the user should check, such as `heads = 12`.
  std::vector<std::string> guesses;

private:
  std::string variables, sections;
};

/// Each gives nothing for tensors of another architecture, and throws for a variant of its own
/// that it cannot write.
std::optional<Draft> draftGpt2(const Pretrained &model);
std::optional<Draft> draftLlama(const Pretrained &model);
std::optional<Draft> draftResNet(const Pretrained &model);
std::optional<Draft> draftMlp(const Pretrained &model);

} // namespace voltaic::extract
