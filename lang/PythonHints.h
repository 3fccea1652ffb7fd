// Hints for an error that comes from writing Python, NumPy or PyTorch in a script.
#pragma once

#include <string>

namespace voltaic::lang {

/// Tells how a script says what `word` says in Python. It is empty for any other word.
std::string pythonHintFor(std::string_view word);
/// The same for the member in `tensor.word`.
std::string pythonHintForMember(std::string_view word);

} // namespace voltaic::lang
