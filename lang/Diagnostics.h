// Errors and warnings about a program, collected so that several can be shown at once.
//
// Wording: lower case, code in backticks, the fact in the message and the hint in `help`.
#pragma once

#include "lang/Source.h"

#include <deque>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace voltaic::lang {

enum class Severity { Warning, Error };

struct Note {
  Span span;
  std::string message;
  bool operator==(const Note &) const = default;
};

struct Diagnostic {
  Severity severity = Severity::Error;
  /// Where the caret points. It is empty for a fault outside any file, such as a bad `--set`.
  Span span;
  std::string message;
  /// Further spans, such as an operator's operands, that are underlined if on the caret's line.
  std::vector<Span> ranges = {};
  std::vector<Note> notes = {};
  std::string hint = {};

  Diagnostic &underline(Span range);
  Diagnostic &note(Span place, std::string text);
  Diagnostic &help(std::string text);
  /// Adds "did you mean ...?" as the help if a candidate is spelled nearly like `name`.
  Diagnostic &suggest(std::string_view name, std::span<const std::string> candidates);

  bool operator==(const Diagnostic &) const = default;
};

class Diagnostics {
public:
  /// The references stay valid, so details can be chained: `error(...).note(...).help(...)`.
  Diagnostic &error(Span span, std::string message);
  Diagnostic &warning(Span span, std::string message);
  Diagnostic &add(Diagnostic diagnostic);

  bool hasErrors() const { return errors_ > 0; }
  /// Counts repeated errors too, so that two counts tell whether the work between them failed.
  size_t errorCount() const { return errors_; }
  /// Gives the diagnostics in the order of reporting, each once however often a loop repeated it.
  std::vector<Diagnostic> all() const;

private:
  std::deque<Diagnostic> reported_;
  size_t errors_ = 0;
};

/// Formats the message, source line, caret, notes and help, ending in a newline.
std::string render(const Diagnostic &diagnostic, bool color = false);
/// Formats every diagnostic, without colour.
std::string render(const Diagnostics &diagnostics);

/// The first of the closest candidates within two edits (one for a short name), ignoring case.
std::optional<std::string> nearestName(std::string_view name,
                                       std::span<const std::string> candidates);

} // namespace voltaic::lang
