// What to tell someone who writes Python.
#pragma once

#include <string_view>

namespace voltaic::lang {

/// The `.vt` way to say what `word` says in Python, NumPy or PyTorch. Empty for any other word.
std::string_view adviceOnWord(std::string_view word);
/// The same for the member in `tensor.word`.
std::string_view adviceOnTensorMember(std::string_view word);

} // namespace voltaic::lang
