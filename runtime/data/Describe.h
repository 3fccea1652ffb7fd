// What the compiler needs to know about a dataset.
#pragma once

#include "schema/manifest_generated.h"

#include <string>
#include <vector>

namespace voltaic::rt {

/// What the rest of the program says about the data. 0 means unknown.
struct DatasetHints {
  /// The first and last widths of a model in Volta's form.
  int64_t inputWidth = 0;
  int64_t outputWidth = 0;
  /// The default number of rows of synthetic and XOR data.
  int64_t batch = 0;
};

/// Fills `rows`, `input_shape`, `input_names`, `target_kind`, `target_shape` and `num_classes`.
/// Given values of `rows`, `input_shape` and `target_shape` (synthetic data) and of `num_classes`
/// are kept. Labels have an empty `target_shape`. Images are [1, 28, 28].
///
/// Reads and checks a table in full. A named set's files need not be present.
/// Returns warnings; throws `Error` for bad data.
std::vector<std::string> describeDataset(schema::DatasetT &dataset, const DatasetHints &hints);

} // namespace voltaic::rt
