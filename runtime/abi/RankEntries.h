// With `--ranks`, each entry for training only updates the state, from what its share has computed.
#pragma once

#include <string>

namespace voltaic::schema {

inline constexpr std::string_view kSharePrefix = "share/";

inline std::string shareOf(std::string_view entry) { return std::string(kSharePrefix) += entry; }

} // namespace voltaic::schema
