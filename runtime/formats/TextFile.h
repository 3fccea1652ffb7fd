// UTF-8 files, and the numbering of their characters.
#pragma once

#include "runtime/formats/Array.h"

#include <filesystem>

namespace voltaic::rt {

bool isUtf8(std::string_view text);
/// With each accent joined to its letter (NFC), so that what looks the same is the same. Text that
/// is not UTF-8 stays as it is.
std::string composed(std::string text);
/// The same for spellings of a name that differ only in letter case or in how accents are stored.
std::string folded(std::string text);

/// With an ordinary space for each no-break one, which comes with text pasted from a web page.
std::string withPlainSpaces(std::string text);

/// The content, without a byte-order mark. Throws as soon as it is plainly not text, or too long.
std::string readRawText(const std::filesystem::path &file, uint64_t mostBytes);
/// The same, composed, for a file of data.
std::string readTextFile(const std::filesystem::path &file);

/// The code points of `text`, with CRLF and CR as LF. `origin` names it in errors.
std::u32string decodeText(std::string_view text, const std::string &origin);

/// Each character once, in the order of their code points.
std::vector<std::string> distinctCharacters(std::u32string_view text);

/// The place of each character in `characters`. Throws if one is not there.
Array numberCharacters(std::u32string_view text, const std::vector<std::string> &characters,
                       const std::string &origin);

} // namespace voltaic::rt
