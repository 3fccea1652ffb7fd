// Generates a program's man page and shell completions from the definitions of its flags.
#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace voltaic::rt {

/// Answers `--manual` with roff, and `--complete WORD...` with a line for each way to finish the
/// last word. Says whether the arguments were one of these.
bool printManPageOrCompletions(const CLI::App &program, const std::vector<std::string> &arguments);

} // namespace voltaic::rt
