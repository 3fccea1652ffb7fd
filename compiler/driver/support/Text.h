// Makes arbitrary text safe for a path, a terminal or a web page.
#pragma once

#include <string>

namespace voltaic::driver {

/// Turns `text` into one part of a path. Bytes that a file system might refuse or misread become
/// `%XX`, and a very long name ends in a hash, so that different texts give different names.
std::string toFileName(std::string_view text);

/// Replaces each control character by `?`, so that a file's text cannot drive the terminal.
std::string printable(std::string text);

/// The result is safe both as an element's content and as a quoted attribute.
std::string escapeHtml(std::string_view text);

} // namespace voltaic::driver
