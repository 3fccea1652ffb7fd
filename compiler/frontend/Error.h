// How evaluation fails, and the limits at which it refuses to go on.
#pragma once

#include "lang/Diagnostics.h"

#include <fmt/format.h>

namespace voltaic::frontend {

inline constexpr int kMaxCalls = 128;
/// How deep statements, expressions and calls may nest, so that the C++ stack cannot overflow.
inline constexpr int kMaxDepth = 1500;
inline constexpr int64_t kMaxSteps = 20'000'000;
/// An op stays on the tape until the script ends, so it counts as several steps of evaluation.
inline constexpr int64_t kStepsPerOp = 10;
inline constexpr int64_t kMaxListItems = 1'000'000;
inline constexpr int kMaxListDepth = 64;
inline constexpr int64_t kMaxTextBytes = 1'000'000;
inline constexpr int64_t kMaxGraphOps = 1'000'000;
inline constexpr size_t kMaxRank = 8;

/// Thrown to abandon a statement. Unless it has a span, it is shown at the user's innermost line.
struct Error {
  enum class Kind {
    Ordinary,
    /// Raised by `error(...)` in a script, so nothing is added to its message.
    Raised,
    /// Follows from an error that was already reported.
    Silent,
    /// Ends the evaluation of the whole script.
    Fatal,
  };

  template <typename... Args>
  explicit Error(fmt::format_string<Args...> format, Args &&...args) {
    diagnostic.message = fmt::format(format, std::forward<Args>(args)...);
  }
  static Error silent() { return Error("").as(Kind::Silent); }

  Error as(Kind newKind) && {
    kind = newKind;
    return std::move(*this);
  }
  Error at(lang::Span span) && {
    diagnostic.span = span;
    return std::move(*this);
  }
  Error help(std::string text) && {
    diagnostic.help(std::move(text));
    return std::move(*this);
  }
  Error note(lang::Span span, std::string text) && {
    diagnostic.note(span, std::move(text));
    return std::move(*this);
  }
  Error suggest(std::string_view name, const std::vector<std::string> &candidates) && {
    diagnostic.suggest(name, candidates);
    return std::move(*this);
  }

  lang::Diagnostic diagnostic;
  Kind kind = Kind::Ordinary;
};

} // namespace voltaic::frontend
