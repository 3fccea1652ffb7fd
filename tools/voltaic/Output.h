// Results go to stdout; errors, warnings and progress to stderr.
#pragma once

#include "lang/Diagnostics.h"
#include "runtime/support/Counted.h"

#include <nlohmann/json_fwd.hpp>

namespace voltaic::driver {

using rt::counted;
using Json = nlohmann::ordered_json;

/// These throw if stdout cannot be written, as on a full disk.
void print(std::string_view text);
void printLine(std::string_view text);
void printJson(const Json &value);

void printDiagnostic(const lang::Diagnostic &diagnostic);

} // namespace voltaic::driver
