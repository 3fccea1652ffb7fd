// Writes tensors and predictions to files, and formats them as text.
#pragma once

#include "runtime/formats/Array.h"

#include <filesystem>

namespace voltaic::rt {

/// Throws unless `file` ends in `.npy`, `.csv`, `.tsv` or `.png`, and can hold that shape.
void checkTensorFile(const std::filesystem::path &file, const std::vector<int64_t> &shape);
/// Writes atomically, in the format that the name asks for.
void writeTensor(const std::filesystem::path &file, const Array &tensor);
/// Writes NPY, whatever the file's name.
void writeNpy(const std::filesystem::path &path, const Array &array);

/// Names the file of each part of the predictions: `y.npy` becomes `y.0.npy`, `y.1.npy`, ...
std::vector<std::filesystem::path> predictionFiles(const std::filesystem::path &file, size_t parts);
/// Writes NPY or a table. If the outputs score the classes `labels`, a column names the best.
void writePredictions(const std::filesystem::path &file, const std::vector<Array> &parts,
                      const std::vector<std::string> &labels);

/// Quotes text for CSV, with an apostrophe before any that a spreadsheet would run as a formula.
std::string textCell(std::string_view text);

/// Formats an element with the fewest digits that identify it.
std::string showElement(const Array &array, int64_t index);
/// Formats a tensor in nested brackets. A large one shows only the ends of each axis.
std::string showTensor(const Array &tensor);

} // namespace voltaic::rt
