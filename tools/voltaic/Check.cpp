// `check`.
#include "compiler/driver/script/DryRun.h"
#include "tools/voltaic/Commands.h"

namespace voltaic::cli {
namespace {

constexpr int kDiagnosticsVersion = 1;

/// An editor can count on every key, which is null if the diagnostic has no place.
Json placeOf(lang::Span span) {
  const lang::LineColumn none{};
  const lang::LineColumn start = span ? span.start() : none;
  const lang::LineColumn end = span ? span.file->locate(span.end) : none;
  const auto known = [&](const Json &value) { return span ? value : Json(); };
  return {{"file", span ? Json(span.file->name()) : Json()},
          {"line", known(start.line)},
          {"column", known(start.column)},
          {"end_line", known(end.line)},
          {"end_column", known(end.column)}};
}

Json toJson(lang::Span span, const std::string &message) {
  Json entry{{"message", message}};
  entry.update(placeOf(span));
  return entry;
}

Json toJson(const lang::Diagnostic &diagnostic) {
  Json entry{{"severity", diagnostic.severity == lang::Severity::Error ? "error" : "warning"}};
  entry.update(toJson(diagnostic.span, diagnostic.message));
  entry.update({{"ranges", Json::array()}, {"notes", Json::array()}});
  for (const lang::Span range : diagnostic.ranges)
    entry["ranges"].push_back(placeOf(range));
  for (const lang::Note &note : diagnostic.notes)
    entry["notes"].push_back(toJson(note.span, note.message));
  entry["help"] = orNull(diagnostic.hint);
  return entry;
}

std::string readStdin() {
  std::string text(lang::Sources::kMaxFileBytes + 1, '\0');
  text.resize(std::fread(text.data(), 1, text.size(), stdin));
  if (std::ferror(stdin) || text.size() > lang::Sources::kMaxFileBytes)
    rt::fail<rt::UsageError>("cannot read a script of at most {} MiB from stdin",
                             lang::Sources::kMaxFileBytes >> 20);
  return text;
}

} // namespace

void checkCommand(const Flags &flags) {
  CompilationUnit unit = flags.readsStdin ? CompilationUnit(flags.file.string(), readStdin(),
                                                            frontendOptions(flags.settings))
                                          : flags.readScript();
  checkScript(unit);
  const int64_t errors = unit.count(lang::Severity::Error);
  const int64_t warnings = unit.count(lang::Severity::Warning);
  if (flags.json) {
    Json diagnostics = Json::array();
    for (const lang::Diagnostic &diagnostic : unit.diagnostics().all())
      diagnostics.push_back(toJson(diagnostic));
    printJson({{"format_version", kDiagnosticsVersion},
               {"errors", errors},
               {"warnings", warnings},
               {"diagnostics", diagnostics}});
  } else if (unit.report(flags.log()) && !flags.quiet) {
    printLine("{}: ok, {}", unit.file().name(), counted(warnings, "warning"));
  }
  if (errors > 0)
    throw ErrorsReported();
}

} // namespace voltaic::cli
