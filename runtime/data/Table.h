// Which columns of a table are inputs, targets and labels.
#pragma once

#include "runtime/data/Data.h"
#include "runtime/data/Describe.h"

#include <filesystem>

namespace voltaic::rt {

void describeTable(schema::DatasetT &dataset, const DatasetHints &hints,
                   std::vector<std::string> &warnings);

/// Reads a file that has the columns of a described dataset.
Rows readTable(const std::filesystem::path &file, const schema::DatasetT &dataset,
               std::vector<std::string> &warnings);

/// Reads `width` inputs a row: the columns called `names` if the file has them, else the leftmost.
std::vector<float> readInputs(const std::filesystem::path &file, int64_t width,
                              const std::vector<std::string> &names,
                              std::vector<std::string> &warnings);

} // namespace voltaic::rt
