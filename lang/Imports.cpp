#include "lang/Imports.h"

#include "lang/NameCheck.h"
#include "lang/Parser.h"

#include <fmt/format.h>

#include <algorithm>

namespace voltaic::lang {

void Imports::check(const Program &script, const std::vector<std::string> &predeclared) {
  predeclared_ = predeclared;
  visit(script);
}

const Program *Imports::programOf(const Import &statement) const {
  auto found = firstImports_.find(&statement);
  return found == firstImports_.end() ? nullptr : found->second;
}

Imports::Names Imports::visit(const Program &program) {
  const size_t errors = diagnostics_.errorCount();
  Names names;
  open_.push_back(program.file);
  for (const Stmt &statement : program.statements)
    if (const auto *import = statement.as<Import>())
      names.merge(load(*import, statement.span));
  open_.pop_back();

  // After a failed import, all that it would have defined would be reported as unknown.
  if (diagnostics_.errorCount() == errors) {
    NameCheckOptions options{{names.begin(), names.end()}, /*isLibrary=*/!open_.empty()};
    options.predeclared.insert(options.predeclared.end(), predeclared_.begin(), predeclared_.end());
    checkNames(program, options, diagnostics_);
  }
  for (std::string &name : topLevelNames(program))
    names.insert(std::move(name));
  return finished_[program.file] = names;
}

Imports::Names Imports::load(const Import &statement, Span span) {
  const SourceFile *file = nullptr;
  try {
    file = &sources_.loadImport(*span.file, statement.path);
  } catch (const std::runtime_error &error) {
    diagnostics_.error(span, error.what())
        .help("a relative path is looked for beside this file, then in the working directory");
    return {};
  }
  if (auto known = finished_.find(file); known != finished_.end())
    return known->second;

  auto first = std::ranges::find(open_, file);
  if (first != open_.end()) {
    std::string cycle;
    for (auto member = first; member != open_.end(); ++member)
      cycle += (*member)->name() + " -> ";
    diagnostics_.error(span, "the imports form a cycle: " + cycle + file->name())
        .help("move what both need into a third file");
    return {};
  }
  if (open_.size() > kMaxDepth) {
    diagnostics_.error(span, fmt::format("imports nest more than {} deep", kMaxDepth));
    return {};
  }

  const size_t errors = diagnostics_.errorCount();
  const Program &program = programs_.emplace_back(parse(*file, diagnostics_));
  firstImports_[&statement] = &program;
  return diagnostics_.errorCount() == errors ? visit(program) : Names();
}

} // namespace voltaic::lang
