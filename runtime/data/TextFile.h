// UTF-8 files, and the numbering of their characters.
#pragma once

#include "runtime/data/Array.h"

#include <filesystem>

namespace voltaic::rt {

bool isUtf8(std::string_view text);
/// With each accent joined to its letter (NFC), so that what looks the same is the same. Text that
/// is not UTF-8 stays as it is.
std::string composed(std::string text);

/// The content, composed and without a byte-order mark. Throws if it is plainly not text.
std::string readTextFile(const std::filesystem::path &file);

/// The code points of `text`, with CRLF and CR as LF. `origin` names it in errors.
std::u32string decodeText(std::string_view text, const std::string &origin);

/// Each character once, in the order of their code points.
std::vector<std::string> distinctCharacters(std::u32string_view text);

/// The place of each character in `characters`. Throws if one is not there.
Array numberCharacters(std::u32string_view text, const std::vector<std::string> &characters,
                       const std::string &origin);

} // namespace voltaic::rt
