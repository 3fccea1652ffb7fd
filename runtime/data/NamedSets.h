// Datasets that are known by name, and where their files are looked for.
#pragma once

#include "runtime/data/Data.h"

namespace voltaic::rt {

void describeNamedSet(schema::DatasetT &dataset, std::vector<std::string> &warnings);

/// The training rows and the test rows.
std::pair<Rows, Rows> readNamedSet(const schema::DatasetT &dataset,
                                   std::vector<std::string> &warnings);

} // namespace voltaic::rt
