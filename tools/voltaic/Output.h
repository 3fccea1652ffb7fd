// Results go to stdout; errors, warnings and progress to stderr.
#pragma once

#include "lang/Diagnostics.h"

#include <nlohmann/json_fwd.hpp>

namespace voltaic::driver {

using Json = nlohmann::ordered_json;

/// These throw if stdout cannot be written, as on a full disk.
void print(std::string_view text);
void printLine(std::string_view text);
void printJson(const Json &value);

void printDiagnostic(const lang::Diagnostic &diagnostic);

/// Such as `1 warning` or `2 warnings`.
std::string counted(int64_t count, std::string_view noun);

} // namespace voltaic::driver
