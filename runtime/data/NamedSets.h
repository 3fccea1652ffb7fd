// Datasets that are known by name, and where their files are looked for.
#pragma once

#include "runtime/data/Sources.h"

#include <filesystem>

namespace voltaic::rt {

/// Returns the folder in which a script would find the set, or nothing if it would download it.
/// Throws if files are missing there, or have the wrong sizes.
std::filesystem::path folderOfNamedSet(std::string_view name);

/// If the named text is absent, describes it from its published facts and returns true.
bool describeAbsentText(schema::DatasetT &dataset);
std::filesystem::path findNamedText(const schema::DatasetT &dataset, Warnings &warnings);

} // namespace voltaic::rt
