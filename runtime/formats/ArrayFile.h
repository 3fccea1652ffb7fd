// Reads NPY and IDX files, plain or compressed with gzip.
#pragma once

#include "runtime/formats/Array.h"

#include <filesystem>

namespace voltaic::rt {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Reads either format, whichever the content is. Floats become f32 and must be finite; integers
/// must fit i32. An array of more than $VOLTAIC_ARRAY_MIB stays in its file, unless that is gzip or
/// in Fortran order.
Array readArray(const std::filesystem::path &file);
std::vector<int64_t> readArrayShape(const std::filesystem::path &file);

/// Whether the file's name says that it holds an array, rather than a table.
bool namesArray(const std::filesystem::path &file);

} // namespace voltaic::rt
