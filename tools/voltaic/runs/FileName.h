#pragma once

#include <string>

namespace voltaic::driver {

/// `text` as one part of a path. Bytes that a file system might refuse or misread become `%XX`,
/// and a very long name ends in a hash, so that different texts give different names.
std::string toFileName(std::string_view text);

} // namespace voltaic::driver
