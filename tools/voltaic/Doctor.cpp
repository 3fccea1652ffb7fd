// `doctor`.
#include "compiler/driver/Doctor.h"

#include "tools/voltaic/Commands.h"

namespace voltaic::cli {
namespace {

using Findings = std::vector<Finding>;
using enum Finding::Status;

constexpr int kReportVersion = 1;

const char *nameOf(Finding::Status status) {
  return std::array{"ok", "absent", "warning", "error"}.at(static_cast<size_t>(status));
}

void printAsJson(const Findings &findings) {
  const auto works = [&](std::string_view name) {
    return std::ranges::find(findings, name, &Finding::name)->status == Ok;
  };
  Json backends = Json::array(), warnings = Json::array(), checks = Json::array();
  if (works("cpu"))
    backends.push_back("cpu");
  if (works("known_answers"))
    backends.push_back("cuda");
  for (const Finding &finding : findings) {
    if (finding.status >= Warning)
      warnings.push_back(fmt::format("{}: {}; {}", finding.name, finding.detail, finding.remedy));
    checks.push_back({{"name", finding.name},
                      {"status", nameOf(finding.status)},
                      {"detail", finding.detail},
                      {"remedy", orNull(finding.remedy)}});
  }
  printJson({{"tool", "voltaic-doctor"},
             {"format_version", kReportVersion},
             {"version", VOLTAIC_VERSION},
             {"healthy", warnings.empty()},
             {"warnings", warnings},
             {"backends", backends},
             {"cpu_isa", bestCpuTarget()},
             {"checks", checks}});
}

void printAsText(const Findings &findings, int64_t faults) {
  std::vector<Cells> table;
  for (const Finding &finding : findings) {
    table.push_back({finding.name, nameOf(finding.status), finding.detail});
    if (!finding.remedy.empty())
      table.push_back({"", "", "remedy: " + finding.remedy});
  }
  printTable(table);
  printLine("voltaic {}: {}", VOLTAIC_VERSION, faults == 0 ? "healthy" : counted(faults, "fault"));
}

} // namespace

void doctorCommand(const Flags &flags) {
  const Findings findings = examineMachine();
  const auto count = [&](Finding::Status status) {
    return std::ranges::count(findings, status, &Finding::status);
  };
  if (flags.json)
    printAsJson(findings);
  else
    printAsText(findings, count(Warning) + count(Error));
  if (count(Error) > 0 || (flags.strict && count(Warning) > 0))
    throw ErrorsReported();
}

} // namespace voltaic::cli
