// The kinds of data source. Each has a `describe` function, which fills in the dataset when it is
// compiled, and a `read` function. A new kind adds its pair here, and a case to each switch of
// Data.cpp.
#pragma once

#include "runtime/data/Data.h"
#include "runtime/data/Describe.h"

#include <filesystem>

namespace voltaic::rt {

/// Synthetic and XOR data (Generated.cpp).
void describeGenerated(schema::DatasetT &dataset, const DatasetHints &hints);
Rows generateRows(const schema::DatasetT &dataset, int64_t seed);

/// `inputs` and `targets`, which are array files or tensors of the script (ArraySets.cpp).
void describeArrays(schema::DatasetT &dataset, const DatasetHints &hints);
Sources readArrays(const schema::DatasetT &dataset, ComputedArrays &computed);

/// A text or a token file, which is one long sequence that is seen in windows (Sequences.cpp).
void describeSequence(schema::DatasetT &dataset, const DatasetHints &hints, Warnings &warnings);
Sources readSequences(const schema::DatasetT &dataset, Warnings &warnings);

/// A CSV or TSV table (Table.cpp).
void describeTable(schema::DatasetT &dataset, const DatasetHints &hints, Warnings &warnings);
Sources readTables(const schema::DatasetT &dataset, Warnings &warnings);

/// Sequences of differing lengths (Ragged.cpp). The dataset has one input, with any given buckets.
void describeRagged(schema::DatasetT &dataset, const DatasetHints &hints, Warnings &warnings);
Sources readRagged(const schema::DatasetT &dataset, Warnings &warnings);
/// For inference, reads a file, and sorts its rows into the buckets of `input`.
Rows readRaggedInputs(const std::filesystem::path &file, const schema::FieldT &input,
                      const schema::PreprocessingT &preprocessing, Warnings &warnings);
/// Reads rows written in a script. Each is one text, or has a cell for each word or id.
Rows readRaggedCells(const std::vector<std::vector<std::string>> &cells,
                     const schema::FieldT &input, const schema::PreprocessingT &preprocessing);

/// MNIST, Fashion-MNIST and CIFAR-10 (NamedSets.cpp).
void describeNamedImages(schema::DatasetT &dataset, Warnings &warnings);
Sources readNamedImages(const schema::DatasetT &dataset, Warnings &warnings);

/// Returns the sizes that `makeSplits` will give the train, val and test splits (Splits.cpp).
std::vector<int64_t> countSplits(const schema::DatasetT &dataset, Warnings &warnings);
/// Divides the rows among the splits, and makes windows and targets as the dataset says.
void makeSplits(const schema::DatasetT &dataset, Sources sources, Data &data);

} // namespace voltaic::rt
