#include "runtime/core/Executor.h"
#include "tools/voltaic/Output.h"
#include "tools/voltaic/Rehearsal.h"

#include <nlohmann/json.hpp>

namespace voltaic::driver {
namespace {

Json toJson(lang::Span span, const std::string &message) {
  Json entry{{"message", message}};
  if (span)
    entry.update({{"file", span.file->name()},
                  {"line", span.start().line},
                  {"column", span.start().column}});
  return entry;
}

Json toJson(const lang::Diagnostic &diagnostic) {
  Json entry{{"severity", diagnostic.severity == lang::Severity::Error ? "error" : "warning"}};
  entry.update(toJson(diagnostic.span, diagnostic.message));
  for (const lang::Note &note : diagnostic.notes)
    entry["notes"].push_back(toJson(note.span, note.message));
  if (!diagnostic.hint.empty())
    entry["help"] = diagnostic.hint;
  return entry;
}

void runGraphPasses(Session &session) {
  for (const auto &lowered : session.script().programs) {
    try {
      const schema::ManifestT manifest = manifestForDeviceOf(*lowered);
      rt::requireMemory(manifest, *manifest.variants.front());
    } catch (const rt::Error &error) {
      session.diagnostics().error({}, error.what());
    }
  }
}

} // namespace

int check(const Input &input, bool quiet) {
  Session session(input);
  if (session.evaluate()) {
    runGraphPasses(session);
    rehearse(session);
  }
  const int64_t errors = session.count(lang::Severity::Error);
  const int64_t warnings = session.count(lang::Severity::Warning);
  if (input.json) {
    Json diagnostics = Json::array();
    for (const lang::Diagnostic &diagnostic : session.diagnostics().all())
      diagnostics.push_back(toJson(diagnostic));
    printJson({{"errors", errors}, {"warnings", warnings}, {"diagnostics", diagnostics}});
  } else if (session.report() && !quiet) {
    printLine(fmt::format("{}: ok, {}", session.file().name(), counted(warnings, "warning")));
  }
  return errors == 0 ? kSuccess : kFailure;
}

} // namespace voltaic::driver
