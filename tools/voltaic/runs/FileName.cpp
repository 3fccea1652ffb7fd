#include "tools/voltaic/runs/FileName.h"

#include "runtime/support/Sha256.h"

#include <fmt/core.h>

namespace voltaic::driver {

std::string toFileName(std::string_view text) {
  constexpr size_t kLongest = 200, kHashDigits = 16;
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
  if (name.size() <= kLongest)
    return name;
  rt::Sha256 digest;
  digest.add(text.data(), text.size());
  return name.substr(0, kLongest - kHashDigits) + "~" + digest.finishAsHex().substr(0, kHashDigits);
}

} // namespace voltaic::driver
