// `dedup true`: a training step takes each distinct row of its batch once, with a count.
#pragma once

#include "compiler/analysis/EqualRows.h"
#include "compiler/frontend/Settings.h"
#include "compiler/frontend/ShortBatches.h"

namespace voltaic::frontend {

/// The smaller numbers of rows that a training step is also compiled for, descending. It takes the
/// smallest that holds its distinct rows, which leaves the bits as they are.
std::vector<int64_t> fewerRowSizes(int64_t rowsPerStep);

/// Throws, pointing at `property`, unless counting a row k times is the same as giving it k times.
void requireCountable(const ShortBatches &step, lang::Span property);

} // namespace voltaic::frontend
