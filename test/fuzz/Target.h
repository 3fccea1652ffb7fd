// What each fuzzer defines, and what it may use.
#pragma once

#include <source_location>
#include <string>
#include <string_view>
#include <vector>

namespace voltaic::fuzz {

/// Inputs to start from. Each must be accepted.
std::vector<std::string> seeds();

/// Parses `bytes`, checks what must hold of the result, and says whether they were accepted.
bool accepts(std::string_view bytes);

/// Aborts unless `holds`, so that libFuzzer saves the input.
void require(bool holds, std::string_view claim,
             std::source_location place = std::source_location::current());

} // namespace voltaic::fuzz
