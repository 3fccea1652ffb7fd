#pragma once

#include <filesystem>
#include <map>

namespace voltaic::driver {

/// Moves the files that a script writes into a folder, and finds them there when it reads them.
class OutputPlaces {
public:
  /// With an empty `folder`, nothing moves.
  explicit OutputPlaces(std::filesystem::path folder) : folder(std::move(folder)) {}

  /// Makes the folders on the way. `parts` is as for `rt::predictionFiles`.
  std::string toWrite(const std::string &path, size_t parts = 1);
  std::string toRead(const std::string &path) const;

private:
  std::filesystem::path folder;
  std::map<std::filesystem::path, std::filesystem::path> moved;
};

} // namespace voltaic::driver
