// A program's manual page and shell completion, read off its command line's definitions.
#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace voltaic::rt {

/// Answers `--manual` with roff, and `--complete WORD...` with a line for each way to finish the
/// last word. Says whether the arguments were one of these.
bool describesItself(const CLI::App &program, const std::vector<std::string> &arguments);

} // namespace voltaic::rt
