// Results as files and as text.
#pragma once

#include "runtime/formats/Array.h"

#include <filesystem>

namespace voltaic::rt {

/// Throws unless `file` ends in `.npy`, `.csv`, `.tsv` or `.png`, and can hold that shape.
void checkTensorFile(const std::filesystem::path &file, const std::vector<int64_t> &shape);
/// Writes atomically, in the format that the name asks for.
void writeTensor(const std::filesystem::path &file, const Array &tensor);
/// The same as NPY, whatever the name.
void writeNpy(const std::filesystem::path &path, const Array &array);

/// The files that predictions in so many parts go to: `y.npy` becomes `y.0.npy`, `y.1.npy`, ...
std::vector<std::filesystem::path> predictionFiles(const std::filesystem::path &file, size_t parts);
/// NPY, or else a table. Where the outputs score the classes `labels`, a column names the best.
void writePredictions(const std::filesystem::path &file, const std::vector<Array> &parts,
                      const std::vector<std::string> &labels);

/// Quoted for CSV. A spreadsheet would run text that begins like a formula; an apostrophe keeps it
/// text.
std::string textCell(std::string_view text);

/// With the fewest digits that identify it.
std::string showElement(const Array &array, int64_t index);
/// In nested brackets. A large tensor shows only the ends of each axis.
std::string showTensor(const Array &tensor);

} // namespace voltaic::rt
