// HTTP and HTTPS, through libcurl.
#pragma once

#include "runtime/core/File.h"

namespace voltaic::rt {

/// Writes what is at `address` to `file`, with progress on stderr. Follows redirects, and goes on
/// from where a connection was cut if the server can. Throws once more than `mostBytes` arrive.
void download(const std::string &address, File &file, uint64_t mostBytes);

} // namespace voltaic::rt
