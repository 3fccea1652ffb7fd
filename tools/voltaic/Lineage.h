// Which of a script's weights are the work of one of its own `train` statements.
#pragma once

#include "compiler/frontend/Frontend.h"

#include <filesystem>
#include <map>

namespace voltaic::driver {

/// Is told of each statement that moves weights, as the script runs.
class Lineage {
public:
  struct Source {
    int64_t trainIndex = 0;
    /// In the model that was trained.
    std::string name;
  };
  /// By the names that a model has for its weights.
  using Sources = std::map<std::string, Source>;

  Sources sourcesOf(const frontend::LoweredProgram &lowered) const;

  void train(const frontend::LoweredProgram &lowered);
  void save(const frontend::LoweredProgram &lowered, const std::string &path);
  void load(const frontend::LoweredProgram &lowered, const std::string &path);

private:
  /// By the numbers in `identities`.
  std::map<int64_t, Source> weights;
  std::map<std::filesystem::path, Sources> files;
};

} // namespace voltaic::driver
