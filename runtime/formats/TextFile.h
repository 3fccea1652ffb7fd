// Reads and normalizes UTF-8 files, and builds vocabularies of their characters.
#pragma once

#include "runtime/formats/Array.h"

#include <filesystem>

namespace voltaic::rt {

bool isUtf8(std::string_view text);
/// Normalizes to NFC, so that text which looks the same is the same. Text that is not UTF-8 stays
/// as it is.
std::string composed(std::string text);
/// Folds case and normalizes, so that spellings of one name compare equal.
std::string folded(std::string text);

/// Replaces no-break spaces, which come with text pasted from a web page, by ordinary ones.
std::string withPlainSpaces(std::string text);

/// Reads a file without its byte-order mark. Throws as soon as it is plainly not text, or too long.
std::string readRawText(const std::filesystem::path &file, uint64_t maxBytes);
/// Reads a file of data, and normalizes it to NFC.
std::string readTextFile(const std::filesystem::path &file);

/// The code points of `text`, with CRLF and CR as LF. `origin` names it in errors.
std::u32string decodeText(std::string_view text, const std::string &origin);

/// Returns each character of the text once, in the order of their code points.
std::vector<std::string> distinctCharacters(std::u32string_view text);

/// Maps each character to its index in `characters`. Throws if one is not there.
Array numberCharacters(std::u32string_view text, const std::vector<std::string> &characters,
                       const std::string &origin);

} // namespace voltaic::rt
