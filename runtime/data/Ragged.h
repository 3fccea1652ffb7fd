// Reads sequences of differing lengths for inference.
#pragma once

#include "runtime/data/Sources.h"

#include <filesystem>

namespace voltaic::rt {

/// Reads a file, and sorts its rows into the buckets of `input`.
Rows readRaggedInputs(const std::filesystem::path &file, const schema::FieldT &input,
                      const schema::EncodingT &encoding, Warnings &warnings);
/// Reads rows written in a script. Each is one text, or has a cell for each word or id.
Rows readRaggedCells(const std::vector<std::vector<std::string>> &cells,
                     const schema::FieldT &input, const schema::EncodingT &encoding);

} // namespace voltaic::rt
