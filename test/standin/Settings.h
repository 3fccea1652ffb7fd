// The environment variables that steer the stand-in. Each is read whenever it is needed, so a test
// can change it between two calls.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace voltaic::standin {

/// The value of `VOLTAIC_STANDIN_<name>`, or nothing if it is unset.
std::string_view textSetting(std::string_view name);
std::optional<int64_t> numberSetting(std::string_view name);

/// Ends the process: a test with a misspelt setting would not test what it claims to.
[[noreturn]] void rejectSetting(std::string_view name, std::string_view expected);

} // namespace voltaic::standin
