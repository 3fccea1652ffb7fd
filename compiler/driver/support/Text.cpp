#include "compiler/driver/support/Text.h"

#include "runtime/support/Sha256.h"

#include <fmt/core.h>
#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/raw_ostream.h>

namespace voltaic::driver {

std::string toFileName(std::string_view text) {
  constexpr size_t kMaxLength = 200, kHashDigits = 16;
  constexpr std::string_view kUnsafe = "/\\:*?\"<>|% ";
  std::string name;
  for (const char character : text) {
    const auto byte = static_cast<unsigned char>(character);
    if (byte < ' ' || byte > '~' || kUnsafe.find(character) != std::string_view::npos ||
        (character == '.' && name.empty()))
      name += fmt::format("%{:02X}", byte);
    else
      name += character;
  }
  if (name.size() <= kMaxLength)
    return name;
  rt::Sha256 digest;
  digest.add(text.data(), text.size());
  return name.substr(0, kMaxLength - kHashDigits) + "~" +
         digest.finishAsHex().substr(0, kHashDigits);
}

std::string printable(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char byte) { return (byte < ' ' && byte != '\t') || byte == 0x7F; }, '?');
  return text;
}

std::string escapeHtml(std::string_view text) {
  std::string escaped;
  llvm::raw_string_ostream stream(escaped);
  llvm::printHTMLEscaped(text, stream);
  return escaped;
}

} // namespace voltaic::driver
