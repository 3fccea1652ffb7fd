// The standard streams: messages for people on stderr, and checks that results reach stdout.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace voltaic::rt {

bool stderrIsTerminal();

/// Wraps `text` in an ANSI style such as `1;35`, if stderr is a terminal and NO_COLOR is unset.
std::string styled(std::string_view text, std::string_view style);

void warn(std::string_view message);
void printError(std::string_view message);

/// Quotes text from a file in backticks, shortened and without control characters.
std::string excerpt(std::string_view text, size_t longest = 60);

/// Joins the first few items with commas, and ends in `...` if there are more.
std::string listSome(const std::vector<std::string> &items);

/// If a standard stream is closed, the next file to be opened would take its number and receive
/// its text. This holds the number, in such a way that writing a result still fails.
void reserveStandardStreams();

/// Throws unless everything that was printed to stdout has been written.
void finishStandardOutput();

} // namespace voltaic::rt
