// Reads a table's cells as inputs, ids, targets and labels.
#pragma once

#include "runtime/data/Columns.h"
#include "runtime/data/Sources.h"

#include <filesystem>

namespace voltaic::rt {

/// These handle only the targets, for a dataset whose inputs are read in another way.
void describeTargets(Sheet &sheet, const Columns &targets, schema::DatasetT &dataset,
                     const DatasetHints &hints, Warnings &warnings);
Feed readTargets(Sheet &sheet, const Columns &targets, const schema::DatasetT &dataset,
                 Warnings &warnings);

/// For inference, reads `width` numbers a row into one array, and each id column into another.
Rows readTableInputs(const std::filesystem::path &file, const schema::PreprocessingT &preprocessing,
                     int64_t width, Warnings &warnings);

/// Looks a value up in an id column's vocabulary. An unseen one gets the next number.
int32_t numberOfId(const schema::VocabularyT &ids, const std::string &value);

} // namespace voltaic::rt
