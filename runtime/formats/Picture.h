// Writes tensors as PNG files.
#pragma once

#include "runtime/formats/Array.h"

#include <filesystem>

namespace voltaic::rt {

/// Throws unless the shape is [height, width], [images, height, width] or
/// [images, 1 or 3 channels, height, width].
void checkPictureShape(const std::vector<int64_t> &shape);

/// Lays the images out in a grid. Floats go from 0 to 1 and integers from 0 to 255; what lies
/// outside is clipped.
void writePicture(const std::filesystem::path &file, const Array &images);

} // namespace voltaic::rt
