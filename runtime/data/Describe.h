// What the compiler needs to know about a dataset.
#pragma once

#include "runtime/abi/Fields.h"

namespace voltaic::rt {

/// What the rest of the program says about the data. 0 means unknown.
struct DatasetHints {
  /// The first and last widths of a model in Volta's form.
  int64_t inputWidth = 0;
  int64_t outputWidth = 0;
  /// The default number of rows of synthetic and XOR data.
  int64_t batch = 0;
  /// The preprocessing of the model's weights, or null. If given, the dataset adopts it.
  const schema::PreprocessingT *saved = nullptr;
};

/// Fills in the fields from `rows` to `preprocessing`. It keeps a given `num_classes`, the `rows`
/// and `target` of synthetic data, and what the compiler has said of computed arrays.
///
/// Reads and checks files in full, but those of a named set need not be present.
/// Returns warnings; throws `Error` for bad data.
std::vector<std::string> describeDataset(schema::DatasetT &dataset, const DatasetHints &hints);

} // namespace voltaic::rt
