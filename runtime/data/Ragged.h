// Datasets and inputs whose rows are sequences of differing lengths.
#pragma once

#include "runtime/data/Data.h"
#include "runtime/data/Describe.h"

#include <filesystem>

namespace voltaic::rt {

/// `dataset` has one input, with the `buckets` that the script gives, if any.
void describeRagged(schema::DatasetT &dataset, const DatasetHints &hints, Warnings &warnings);
Sources readRagged(const schema::DatasetT &dataset, Warnings &warnings);

/// For inference, in the buckets of `input`.
Rows readRaggedInputs(const std::filesystem::path &file, const schema::FieldT &input,
                      const schema::EncodingT &encoding, Warnings &warnings);
/// The same for rows in a script: each is one text, or a cell for each word or id.
Rows readRaggedCells(const std::vector<std::vector<std::string>> &cells,
                     const schema::FieldT &input, const schema::EncodingT &encoding);

} // namespace voltaic::rt
