// Writes a report on some runs: one HTML page that has no scripts and loads nothing.
#include "compiler/driver/history/Chart.h"
#include "compiler/driver/history/Embedded.h"
#include "compiler/driver/history/Export.h"
#include "compiler/driver/support/Text.h"
#include "runtime/support/Counted.h"
#include "runtime/support/File.h"

#include <fmt/ranges.h>

namespace voltaic::driver {
namespace {

constexpr int kPageVersion = 1;
constexpr const char *kEmptyCell = "–";

using Names = std::vector<std::string>;

std::string element(std::string_view tag, std::string_view text) {
  return fmt::format("<{0}>{1}</{0}>", tag, escapeHtml(text));
}

/// The classes of report.css that tell a run from the others.
std::string classesOf(size_t run) {
  constexpr size_t kColors = 8, kDashPatterns = 3;
  return fmt::format("run{} color{} dashes{}", run, run % kColors, run / kColors % kDashPatterns);
}

class Page {
public:
  explicit Page(const std::vector<RunRecord> &runs) : runs(runs), names(shortNames(runs)) {}

  std::string html() const {
    const std::string title =
        runs.size() == 1 ? names.front() : rt::counted(std::ssize(runs), "run") + " compared";
    return fmt::format(R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="voltaic-report-version" content="{0}">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>{1}</title>
<style>
{2}{3}</style>
</head>
<body>
<h1>{1}</h1>
{4}<h2>Curves</h2>
{5}<h2>Settings</h2>
{6}<h2>Data</h2>
{7}<h2>Versions</h2>
{8}<h2>Host</h2>
{9}<h2>Source</h2>
{10}</body>
</html>
)",
                       kPageVersion, escapeHtml(title), embedded::report, selectionRules(),
                       overview(), charts(), comparison(&RunRecord::settings),
                       comparison(&RunRecord::data), comparison(&RunRecord::versions),
                       comparison(&RunRecord::host), sources());
  }

private:
  /// A run's checkbox hides its curves, and pointing at its row fades the others.
  std::string selectionRules() const {
    std::string rules;
    for (size_t run = 0; run < runs.size(); ++run)
      rules +=
          fmt::format("body:has(tr.run{0} input:not(:checked)) .curve.run{0} {{ display: none; }}\n"
                      "body:has(tr.run{0}:hover) .curve:not(.run{0}) {{ opacity: 0.15; }}\n",
                      run);
    return rules;
  }

  std::string overview() const {
    const Names metrics = metricNames(runs);
    std::string html = R"(<div class="scroll"><table class="runs"><thead><tr>)"
                       "<th>run</th><th>status</th><th>step</th>";
    for (const std::string &metric : metrics)
      html += element("th", metric);
    html += "<th>seconds</th><th>fingerprint</th></tr></thead>\n";
    std::string errors;
    for (size_t index = 0; index < runs.size(); ++index) {
      html += overviewRow(index, metrics);
      if (!runs[index].error.empty())
        errors += fmt::format("<p class=\"error\">{}: {}</p>\n", escapeHtml(names[index]),
                              escapeHtml(runs[index].error));
    }
    return html + "</table></div>\n" + errors;
  }

  std::string overviewRow(size_t index, const Names &metrics) const {
    const RunRecord &run = runs[index];
    std::string html = fmt::format(
        R"(<tr class="{}"><th><label><input type="checkbox" checked><svg class="key" width="28" )"
        R"(height="8"><path d="M2 4H26"/></svg>{}</label></th>{}<td>{} of {}</td>)",
        classesOf(index), escapeHtml(names[index]), element("td", run.status), run.step,
        run.totalSteps);
    for (const std::string &metric : metrics) {
      const std::optional<double> value = valueOf(run.metrics, metric);
      html += element("td", value ? rt::showMetric(*value) : kEmptyCell);
    }
    return html + fmt::format("<td>{:.1f}</td><td title=\"{}\">{}</td></tr>\n", run.seconds,
                              escapeHtml(run.fingerprint), element("code", run.shortFingerprint()));
  }

  std::string charts() const {
    Names metrics;
    std::map<std::string, std::vector<Curve>> curves;
    for (size_t run = 0; run < runs.size(); ++run) {
      std::map<std::string, std::vector<Curve::Point>> own;
      for (const rt::LogLine &line : runs[run].readLog())
        for (const rt::Metric &metric : line.metrics) {
          addOnce(metrics, metric.name);
          own[line.split + " " + metric.name].push_back(
              {static_cast<double>(line.step), metric.value});
        }
      for (auto &[title, points] : own)
        curves[title].push_back({names[run], classesOf(run), std::move(points)});
    }
    if (curves.empty())
      return "<p class=\"hint\">No metrics have been logged yet.</p>\n";
    std::string html = "<div class=\"charts\">\n";
    for (const std::string &metric : metrics)
      for (const char *split : {"train ", "val ", "test "})
        if (const auto found = curves.find(split + metric); found != curves.end())
          html += figure(found->first, found->second);
    return html + "</div>\n";
  }

  static std::string figure(const std::string &title, const std::vector<Curve> &curves) {
    const bool offersLogarithm = suitsLogarithm(curves);
    return fmt::format("<figure><figcaption>{}{}</figcaption>\n{}{}</figure>\n",
                       element("span", title),
                       offersLogarithm ? R"(<label><input type="checkbox"> log scale</label>)" : "",
                       drawChart(title, curves, Scale::Linear),
                       offersLogarithm ? drawChart(title, curves, Scale::Logarithmic) : "");
  }

  /// Makes a table of the facts that differ between the runs, and below it one of the rest.
  std::string comparison(Facts RunRecord::*facts) const {
    const Names varying = varyingNames(runs, facts);
    std::string shared;
    for (const auto &[name, value] : runs.front().*facts)
      if (std::ranges::count(varying, name) == 0)
        shared += fmt::format("<tr>{}{}</tr>\n", element("th", name), element("td", value));
    shared = "<table>\n" + shared + "</table>\n";
    if (varying.empty())
      return shared;

    std::string html = R"(<div class="scroll"><table class="runs"><thead><tr><th>run</th>)";
    for (const std::string &name : varying)
      html += element("th", name);
    html += "</tr></thead>\n";
    for (size_t run = 0; run < runs.size(); ++run) {
      html += fmt::format("<tr class=\"{}\">{}", classesOf(run), element("th", names[run]));
      for (const std::string &name : varying)
        html += element("td", valueOf(runs[run].*facts, name).value_or(kEmptyCell));
      html += "</tr>\n";
    }
    return html + "</table></div>\n<details><summary>The same in all</summary>" + shared +
           "</details>\n";
  }

  /// Shows each version of each source file once.
  std::string sources() const {
    std::map<std::pair<std::string, std::string>, Names> users;
    for (size_t run = 0; run < runs.size(); ++run) {
      users[{runs[run].sourceName, runs[run].sourceText}].push_back(names[run]);
      if (runs[run].recipe)
        for (const auto &file : runs[run].recipe->imports)
          addOnce(users[{file->name, file->text}], names[run]);
    }
    std::string html;
    for (const auto &[file, own] : users) {
      const std::string caption = own.size() == runs.size()
                                      ? file.first
                                      : fmt::format("{} in {}", file.first, fmt::join(own, "; "));
      html += fmt::format("<details>{}{}</details>\n", element("summary", caption),
                          element("pre", file.second));
    }
    return html;
  }

  const std::vector<RunRecord> &runs;
  Names names;
};

} // namespace

fs::path writeReport(const fs::path &given, const std::vector<RunRecord> &runs) {
  const fs::path output = given.empty() ? "report.html" : given;
  // The default name may be that of someone's own page.
  if (given.empty() && fs::exists(output) &&
      rt::readFile(output).find("voltaic-report-version") == std::string::npos)
    rt::fail("`{}` was not written by voltaic; move it, or choose a name with `-o`",
             output.string());
  writeExport(output, Page(runs).html(), runs);
  return output;
}

} // namespace voltaic::driver
