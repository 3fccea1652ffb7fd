#include "runtime/formats/TextFile.h"

#include "runtime/support/Bytes.h"
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"
#include "runtime/support/Text.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <optional>

namespace voltaic::rt {
namespace {

constexpr uint64_t kMaxDataBytes = uint64_t{4} << 30;
constexpr char32_t kCodePoints = 0x110000;

const uint8_t *bytesOf(std::string_view text) {
  return reinterpret_cast<const uint8_t *>(text.data());
}

std::string spell(char32_t character) {
  std::array<uint8_t, 4> bytes{};
  const auto length = utf8proc_encode_char(static_cast<int32_t>(character), bytes.data());
  return {bytes.begin(), bytes.begin() + length};
}

/// Removes the first character from `text`, unless it is not UTF-8.
std::optional<char32_t> takeCharacter(std::string_view &text) {
  int32_t character = 0;
  const auto length = utf8proc_iterate(bytesOf(text), std::ssize(text), &character);
  if (length <= 0)
    return std::nullopt;
  text.remove_prefix(length);
  return character;
}

std::string normalized(std::string text, int furtherOptions) {
  if (std::ranges::all_of(text, [](unsigned char byte) { return byte < 0x80; }))
    return text;
  uint8_t *result = nullptr;
  const auto length = utf8proc_map(
      bytesOf(text), std::ssize(text), &result,
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | UTF8PROC_COMPOSE | furtherOptions));
  const std::unique_ptr<uint8_t, void (*)(void *)> owner(result, std::free);
  return length < 0 ? std::move(text) : std::string(result, result + length);
}

} // namespace

bool isUtf8(std::string_view text) {
  while (takeCharacter(text)) {
  }
  return text.empty();
}

std::string composed(std::string text) { return normalized(std::move(text), 0); }

std::string folded(std::string text) {
  return normalized(toLowerCase(std::move(text)), UTF8PROC_CASEFOLD);
}

std::string withPlainSpaces(std::string text) {
  constexpr std::string_view kNoBreakSpace = "\u00A0";
  if (text.find(kNoBreakSpace) == std::string::npos)
    return text;
  std::string plain;
  size_t start = 0;
  for (size_t found = 0; (found = text.find(kNoBreakSpace, start)) != std::string::npos;
       start = found + kNoBreakSpace.size())
    plain.append(text, start, found - start).push_back(' ');
  return std::move(plain.append(text, start));
}

std::string readRawText(const std::filesystem::path &path, uint64_t maxBytes) {
  const auto requireFits = [&](uint64_t bytes) {
    if (bytes > maxBytes)
      fail("{} is larger than the limit of {}", path.string(), showBytes(maxBytes));
  };
  File file(path, "rb");
  requireFits(file.size());
  std::string text;
  text.reserve(file.size());
  // A pipe or a device tells no size, and may never end.
  std::array<char, 1 << 16> block{};
  while (const size_t count = file.readSome(block.data(), block.size())) {
    if (std::string_view(block.data(), count).find('\0') != std::string_view::npos)
      fail("{} is not UTF-8 text; unpack it if it is compressed, or save it as UTF-8 (\"CSV "
           "UTF-8\" in a spreadsheet)",
           path.string());
    requireFits(text.append(block.data(), count).size());
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark))
    text.erase(0, kByteOrderMark.size());
  return text;
}

std::string readTextFile(const std::filesystem::path &file) {
  return composed(readRawText(file, kMaxDataBytes));
}

std::u32string decodeText(std::string_view text, const std::string &origin) {
  std::u32string decoded;
  decoded.reserve(text.size());
  while (const std::optional<char32_t> character = takeCharacter(text))
    if (*character != '\r' || !text.starts_with('\n'))
      decoded.push_back(*character == '\r' ? U'\n' : *character);
  if (!text.empty())
    fail("{}:{}: this line is not UTF-8; save the file as UTF-8", origin,
         std::ranges::count(decoded, U'\n') + 1);
  return decoded;
}

std::vector<std::string> distinctCharacters(std::u32string_view text) {
  std::vector<bool> seen(kCodePoints);
  for (const char32_t character : text)
    seen[character] = true;
  std::vector<std::string> characters;
  for (char32_t character = 0; character < kCodePoints; ++character)
    if (seen[character])
      characters.push_back(spell(character));
  return characters;
}

Array numberCharacters(std::u32string_view text, const std::vector<std::string> &characters,
                       const std::string &origin) {
  std::vector<int32_t> numbers(kCodePoints, -1);
  for (int32_t number = 0; number < std::ssize(characters); ++number) {
    std::string_view known = characters[number];
    numbers[takeCharacter(known).value_or(0)] = number;
  }
  std::vector<int32_t> tokens;
  tokens.reserve(text.size());
  for (const char32_t character : text) {
    if (numbers[character] < 0)
      fail("{}:{}: the character {} (U+{:04X}) is not in the training text", origin,
           std::ranges::count(text.substr(0, tokens.size()), U'\n') + 1, excerpt(spell(character)),
           static_cast<uint32_t>(character));
    tokens.push_back(numbers[character]);
  }
  return {{std::ssize(text)}, std::move(tokens)};
}

} // namespace voltaic::rt
