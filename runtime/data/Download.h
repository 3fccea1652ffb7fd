// Downloads over HTTP and HTTPS, through libcurl.
#pragma once

#include <filesystem>
#include <string>

namespace voltaic::rt {

/// Completes `file`, which holds the beginning of what is at `address` or is absent, with progress
/// on stderr. Follows redirects, and goes on from where a connection was cut if the server can.
/// Returns false once there are more than `maxBytes`. After a failure, what has arrived stays.
bool download(const std::string &address, const std::filesystem::path &file, uint64_t maxBytes);

} // namespace voltaic::rt
