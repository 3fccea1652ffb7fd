// Reads the rows that `infer` is given.
#pragma once

#include "runtime/data/Data.h"

#include <filesystem>

namespace voltaic::rt {

/// Reads a table or an array file, and numbers and standardizes it as `preprocessing` says. For a
/// model of table windows, each run of that many rows is one input.
Split readInputFile(const std::filesystem::path &file, const schema::Fields &fields,
                    const schema::PreprocessingT &preprocessing, Warnings &warnings);

/// Reads rows written in a script, each with one cell for every element of every input.
Split readInputCells(const std::vector<std::vector<std::string>> &cells,
                     const schema::Fields &fields, const schema::PreprocessingT &preprocessing);

} // namespace voltaic::rt
