// Decides which columns of a table are inputs, ids and targets.
#pragma once

#include "runtime/data/Data.h"
#include "runtime/data/Sheet.h"

namespace voltaic::rt {

using Columns = std::vector<size_t>;

struct Layout {
  Columns inputs, ids;
  /// With `label_col`, the targets are that one column.
  Columns targets;
};

/// How many columns the model takes and predicts. 0 inputs means all that are left over.
struct Widths {
  size_t inputs = 0;
  size_t targets = 0;
};

/// Chooses the layout that the dataset's properties describe. Columns whose names are recorded in
/// its preprocessing are found by name instead, wherever they stand.
Layout chooseLayout(Sheet &sheet, const schema::DatasetT &dataset, Widths widths,
                    Warnings &warnings);

/// For ragged rows, chooses the column of text and the targets, and ignores all other columns.
Layout chooseTextLayout(const Sheet &sheet, const schema::DatasetT &dataset, Warnings &warnings);

/// For inference, chooses the columns named as in the training table, or else placed as there.
Layout chooseInputs(Sheet &sheet, const schema::PreprocessingT &preprocessing, size_t width,
                    Warnings &warnings);

/// The `column_uses` of a table that is trained on with this layout.
std::string usesOf(const Sheet &sheet, const Layout &layout);
/// The `column_uses` of a dataset's table. If none were recorded, its properties may imply them.
std::string usesOf(const schema::DatasetT &dataset);

/// The header names of those columns, or nothing if there is no header.
std::vector<std::string> namesOf(const Sheet &sheet, const Columns &columns);

} // namespace voltaic::rt
