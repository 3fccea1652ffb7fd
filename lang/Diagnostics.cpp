#include "lang/Diagnostics.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>

namespace voltaic::lang {
namespace {

struct Palette {
  std::string_view bold, error, warning, note, marker, reset;
};
constexpr Palette kColors{"\033[1m",    "\033[1;31m", "\033[1;35m",
                          "\033[1;36m", "\033[1;32m", "\033[0m"};

/// A longer line is cut to this many bytes on each side of the caret.
constexpr uint32_t kContextBytes = 120;

bool isControl(unsigned char byte) { return byte < ' ' || byte == 0x7F; }

/// The line that holds `caret`, and a line of marks below it.
std::string excerpt(Span caret, std::span<const Span> ranges, const Palette &palette) {
  const std::string &text = caret.file->text();
  std::string_view line = caret.file->line(caret.start().line);
  const uint32_t lineBegin = line.data() - text.data();
  const uint32_t lineEnd = lineBegin + line.size();
  uint32_t begin = caret.begin - std::min(caret.begin - lineBegin, kContextBytes);
  uint32_t end = std::min(lineEnd, caret.begin + kContextBytes);
  while (begin < end && !startsCharacter(text[begin]))
    ++begin;
  while (end < lineEnd && !startsCharacter(text[end]))
    ++end;

  std::string shown = begin > lineBegin ? "..." : "";
  std::string marks(shown.size(), ' ');
  for (uint32_t offset = begin; offset < end; ++offset) {
    const auto byte = static_cast<unsigned char>(text[offset]);
    const size_t width = byte == '\t' ? 4 : 1;
    shown.append(width, isControl(byte) ? ' ' : text[offset]);
    if (!startsCharacter(text[offset]))
      continue;
    auto coversOffset = [&](Span range) {
      return range.file == caret.file && range.begin <= offset && offset < range.end;
    };
    bool underlined = coversOffset(caret) || std::ranges::any_of(ranges, coversOffset);
    marks.append(width, underlined ? '~' : ' ');
    if (offset == caret.begin)
      marks[marks.size() - width] = '^';
  }
  if (caret.begin >= end)
    marks += '^';
  marks.erase(marks.find_last_not_of(' ') + 1);
  return fmt::format("  {}{}\n  {}{}{}\n", shown, end < lineEnd ? "..." : "", palette.marker, marks,
                     palette.reset);
}

/// Blanks out control characters, since a message may quote source text and goes to a terminal.
std::string printable(std::string_view message) {
  std::string shown(message);
  std::ranges::replace_if(shown, [](char byte) { return isControl(byte) && byte != '\n'; }, ' ');
  return shown;
}

std::string entry(Span span, std::string_view label, std::string_view labelColor,
                  std::string_view message, std::span<const Span> ranges, const Palette &palette) {
  return fmt::format("{}{}{}{}:{} {}\n{}", palette.bold, span ? span.describe() + ": " : "",
                     labelColor, label, palette.reset, printable(message),
                     span ? excerpt(span, ranges, palette) : "");
}

/// Insertions, deletions, replacements and swaps of neighbours each count as one edit.
size_t editDistance(std::string_view a, std::string_view b) {
  auto same = [&](size_t i, size_t j) {
    return std::tolower(static_cast<unsigned char>(a[i - 1])) ==
           std::tolower(static_cast<unsigned char>(b[j - 1]));
  };
  std::vector cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  for (size_t i = 0; i <= a.size(); ++i) {
    for (size_t j = 0; j <= b.size(); ++j) {
      if (i == 0 || j == 0) {
        cost[i][j] = i + j;
        continue;
      }
      cost[i][j] = std::min(
          {cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j))
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost[a.size()][b.size()];
}

} // namespace

Diagnostic &Diagnostic::underline(Span range) {
  ranges.push_back(range);
  return *this;
}

Diagnostic &Diagnostic::note(Span place, std::string text) {
  notes.push_back({place, std::move(text)});
  return *this;
}

Diagnostic &Diagnostic::help(std::string text) {
  hint = std::move(text);
  return *this;
}

Diagnostic &Diagnostic::suggest(std::string_view name, std::span<const std::string> candidates) {
  if (auto nearest = nearestName(name, candidates))
    help(fmt::format("did you mean `{}`?", *nearest));
  return *this;
}

Diagnostic &Diagnostics::error(Span span, std::string message) {
  // A message from a compiler pass may begin with this same place, which should show only once.
  if (const std::string place = span ? span.describe() + ": " : ""; message.starts_with(place))
    message.erase(0, place.size());
  return add({Severity::Error, span, std::move(message)});
}

Diagnostic &Diagnostics::warning(Span span, std::string message) {
  return add({Severity::Warning, span, std::move(message)});
}

Diagnostic &Diagnostics::add(Diagnostic diagnostic) {
  errors_ += diagnostic.severity == Severity::Error;
  return reported_.emplace_back(std::move(diagnostic));
}

std::vector<Diagnostic> Diagnostics::all() const {
  std::set<std::tuple<const SourceFile *, uint32_t, std::string_view>> seen;
  std::vector<Diagnostic> distinct;
  for (const Diagnostic &diagnostic : reported_)
    if (seen.emplace(diagnostic.span.file, diagnostic.span.begin, diagnostic.message).second)
      distinct.push_back(diagnostic);
  return distinct;
}

std::string render(const Diagnostic &diagnostic, bool color) {
  const Palette palette = color ? kColors : Palette{};
  const bool isError = diagnostic.severity == Severity::Error;
  std::string text = entry(diagnostic.span, isError ? "error" : "warning",
                           isError ? palette.error : palette.warning, diagnostic.message,
                           diagnostic.ranges, palette);
  for (const Note &note : diagnostic.notes)
    text += entry(note.span, "note", palette.note, note.message, {}, palette);
  if (!diagnostic.hint.empty())
    text += entry({}, "help", palette.note, diagnostic.hint, {}, palette);
  return text;
}

std::string render(const Diagnostics &diagnostics) {
  std::string text;
  for (const Diagnostic &diagnostic : diagnostics.all())
    text += render(diagnostic);
  return text;
}

std::optional<std::string> nearestName(std::string_view name,
                                       std::span<const std::string> candidates) {
  constexpr size_t kMaxNameLength = 100;
  if (name.size() > kMaxNameLength)
    return std::nullopt;
  // Any short name is two edits from any other, so those are allowed fewer edits.
  size_t toBeat = 1 + (name.size() <= 1 ? 0 : name.size() <= 4 ? 1 : 2);
  std::optional<std::string> nearest;
  for (const std::string &candidate : candidates) {
    if (candidate == name || candidate.size() >= name.size() + toBeat ||
        name.size() >= candidate.size() + toBeat)
      continue;
    if (size_t distance = editDistance(name, candidate); distance < toBeat) {
      toBeat = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

} // namespace voltaic::lang
