// The numberings, column names and statistics that are saved with a model's weights.
#pragma once

#include "schema/manifest_generated.h"

#include <filesystem>
#include <optional>

namespace voltaic::rt {

using SavedEncoding = std::optional<schema::EncodingT>;

/// JSON, or nothing if there is nothing to say.
std::string encodingToText(const schema::EncodingT &encoding);

/// What a weights file or a checkpoint holds.
SavedEncoding readEncoding(const std::filesystem::path &file);

/// How to read inputs for weights that came with `saved`: that, or else as the dataset says.
schema::EncodingT chooseEncoding(const SavedEncoding &saved, const schema::DatasetT *dataset);

/// Warns if training on `dataset` gives the inputs or labels of such weights another meaning.
void warnOfOtherEncoding(const SavedEncoding &saved, const schema::DatasetT &dataset);

} // namespace voltaic::rt
