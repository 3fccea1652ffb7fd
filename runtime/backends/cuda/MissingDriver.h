// What to tell a user whose machine has an NVIDIA card, but no driver that loads.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace voltaic::rt::cuda {

struct MissingDriver {
  std::string fault;
  std::string remedy;
};

/// Nothing if there is no card either. `root` is the folder that holds `sys`, `dev` and `run`.
std::optional<MissingDriver> explainMissingDriver(const std::filesystem::path &root = "/");

} // namespace voltaic::rt::cuda
