// A table's cells as inputs, ids, targets and labels.
#pragma once

#include "runtime/data/Columns.h"
#include "runtime/data/Describe.h"

#include <filesystem>

namespace voltaic::rt {

void describeTable(schema::DatasetT &dataset, const DatasetHints &hints, Warnings &warnings);
Sources readTables(const schema::DatasetT &dataset, Warnings &warnings);

/// For a dataset whose inputs are read in another way: all that `describeTable` says of targets.
void describeTargets(Sheet &sheet, const Columns &targets, schema::DatasetT &dataset,
                     const DatasetHints &hints, Warnings &warnings);
Feed readTargets(Sheet &sheet, const Columns &targets, const schema::DatasetT &dataset,
                 Warnings &warnings);

/// For inference: one array of `width` numbers a row, unless that is 0, and one for each id column.
Rows readTableInputs(const std::filesystem::path &file, const schema::EncodingT &encoding,
                     int64_t width, Warnings &warnings);

/// The number of a value in an id column.
int32_t numberOfId(const schema::NumberingT &ids, const std::string &value);

} // namespace voltaic::rt
