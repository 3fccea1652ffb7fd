// A model's preprocessing: the vocabularies, column names and statistics that are saved with its
// weights.
#pragma once

#include "schema/manifest_generated.h"

#include <filesystem>
#include <optional>

namespace voltaic::rt {

using SavedPreprocessing = std::optional<schema::PreprocessingT>;

/// Serializes to JSON. An empty preprocessing gives an empty string.
std::string preprocessingToText(const schema::PreprocessingT &preprocessing);

/// Parses that JSON. Throws, naming `file`, if the text is damaged.
SavedPreprocessing preprocessingFromText(const std::string &text,
                                         const std::filesystem::path &file);

/// Reads the preprocessing in a weights file or a checkpoint.
SavedPreprocessing readPreprocessing(const std::filesystem::path &file);

/// Returns the preprocessing for weights that came with `saved`: that, or else the dataset's.
schema::PreprocessingT choosePreprocessing(const SavedPreprocessing &saved,
                                           const schema::DatasetT *dataset);

} // namespace voltaic::rt
