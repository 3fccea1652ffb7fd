// Makes a dataset preprocess its files in the way that a model's weights were trained with.
#pragma once

#include "runtime/abi/Fields.h"

namespace voltaic::rt {

/// Whether the weights are known to have been trained without `standardize`.
bool takesRawInputs(const schema::PreprocessingT &saved);

/// Gives the dataset the order of columns, and the vocabularies of labels, ids, characters and
/// words, that `saved` has. Throws if the dataset has another kind of them.
void adoptVocabularies(schema::DatasetT &dataset, const schema::PreprocessingT &saved);

/// Gives the dataset the saved statistics. Throws if only one of the two is standardized.
void adoptStatistics(schema::DatasetT &dataset, const schema::PreprocessingT &saved);

/// Adopts both vocabularies and statistics. The dataset must have been described.
void adoptPreprocessing(schema::DatasetT &dataset, const schema::PreprocessingT &saved);

} // namespace voltaic::rt
