#include "runtime/data/TextFile.h"

#include "runtime/core/Error.h"
#include "runtime/core/File.h"
#include "runtime/support/Console.h"

#include <utf8.h>

#include <algorithm>

namespace voltaic::rt {
namespace {

constexpr uintmax_t kMostBytes = uintmax_t{4} << 30;
constexpr char32_t kCodePoints = 0x110000;

std::string spell(char32_t character) {
  std::string text;
  utf8::append(character, std::back_inserter(text));
  return text;
}

} // namespace

std::string readTextFile(const std::filesystem::path &file) {
  std::error_code unknown;
  if (const uintmax_t size = std::filesystem::file_size(file, unknown);
      !unknown && size > kMostBytes)
    fail("{} is larger than the limit of {} GiB for text", file.string(), kMostBytes >> 30);
  std::string text = readFile(file);
  if (text.find('\0') != std::string::npos)
    fail("{} is not UTF-8 text; unpack it if it is compressed, or save it as UTF-8 (\"CSV UTF-8\" "
         "in a spreadsheet)",
         file.string());
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark))
    text.erase(0, kByteOrderMark.size());
  return text;
}

std::u32string decodeText(std::string_view text, const std::string &origin) {
  if (const auto *bad = utf8::find_invalid(text.begin(), text.end()); bad != text.end())
    fail("{}:{}: this line is not UTF-8; save the file as UTF-8", origin,
         std::count(text.begin(), bad, '\n') + 1);
  std::u32string decoded;
  decoded.reserve(text.size());
  for (const auto *next = text.begin(); next != text.end();) {
    const char32_t character = utf8::unchecked::next(next);
    if (character != '\r')
      decoded.push_back(character);
    else if (next == text.end() || *next != '\n')
      decoded.push_back('\n');
  }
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
  for (int32_t number = 0; number < std::ssize(characters); ++number)
    numbers[utf8::peek_next(characters[number].begin(), characters[number].end())] = number;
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
