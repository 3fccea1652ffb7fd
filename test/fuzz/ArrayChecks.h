// What the NPY and IDX fuzzers share.
#pragma once

#include <string>
#include <string_view>

namespace voltaic::fuzz {

std::string gzip(std::string_view bytes);

/// The file must give the same answer when read into memory, mapped, and packed with a right
/// checksum; and what it gives must survive being saved.
bool acceptsArray(std::string_view bytes);

} // namespace voltaic::fuzz
