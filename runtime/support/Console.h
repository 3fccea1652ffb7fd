// Messages for people, on stderr.
#pragma once

#include <string>
#include <string_view>

namespace voltaic::rt {

bool stderrIsTerminal();

/// `text` in an ANSI style such as `1;35`, if stderr is a terminal and NO_COLOR is not set.
std::string styled(std::string_view text, std::string_view style);

void warn(std::string_view message);
void printError(std::string_view message);

/// Text from a file in backticks, shortened and without control characters.
std::string excerpt(std::string_view text, size_t longest = 60);

} // namespace voltaic::rt
