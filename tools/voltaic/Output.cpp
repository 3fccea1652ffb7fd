#include "tools/voltaic/Output.h"

#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "runtime/support/Json.h"

#include <cstring>

namespace voltaic::driver {

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    rt::fail("cannot write the output: {}", std::strerror(errno));
}

void printLine(std::string_view text) { print(fmt::format("{}\n", text)); }

void printJson(const Json &value) { printLine(rt::toText(value)); }

void printDiagnostic(const lang::Diagnostic &diagnostic) {
  const bool color = !rt::styled("", "1").empty();
  std::fputs(lang::render(diagnostic, color).c_str(), stderr);
}

} // namespace voltaic::driver
