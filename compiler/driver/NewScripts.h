// Writes a user's first script: a small project that trains at once, or a pretrained model's.
#pragma once

#include "compiler/driver/extract/Draft.h"

namespace voltaic::driver {

/// Returns the name and the content of each file of the starter project, the script first.
std::vector<std::pair<std::string, std::string>> starterProject();

struct Extraction {
  /// The script that was written to `output`, if any.
  std::optional<extract::Draft> draft;
  std::filesystem::path output;
  /// Without a draft, `refusal` says why. That is no failure if the file merely holds no known
  /// model and no output was named.
  std::string refusal;
  bool failed = false;
};

/// Writes the script of the model in `weights`, which `listing` lists. An empty `output` means the
/// name of the weights with `.vt`, in the working directory.
Extraction extractScript(const rt::Listing &listing, const std::filesystem::path &weights,
                         const std::filesystem::path &output);

} // namespace voltaic::driver
