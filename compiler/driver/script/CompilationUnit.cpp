#include "compiler/driver/script/CompilationUnit.h"

#include "runtime/runs/Recipe.h"
#include "runtime/support/Console.h"
#include "runtime/support/File.h"
#include "runtime/support/Text.h"
#include "runtime/weights/Preprocessing.h"
#include "runtime/weights/Weights.h"

#include <fmt/ranges.h>

#include <set>

namespace voltaic::driver {
namespace {

const lang::SourceFile &loadSource(lang::Sources &sources, const fs::path &file) {
  if (isLibrary(file))
    rt::fail<rt::UsageError>("`{0}` is already compiled; train it with `voltaic-rt train {0}`",
                             file.string());
  if (file.extension() == ".yaml" || file.extension() == ".yml")
    rt::fail<rt::UsageError>("`{0}` is a config file; give it as `--config {0}`", file.string());
  if (std::error_code absent; fs::is_regular_file(file, absent) && rt::isWeightsFile(file))
    rt::fail<rt::UsageError>(
        "`{0}` holds weights, not a program; use it with `load` or `--weights`", file.string());
  try {
    return sources.load(file);
  } catch (const std::runtime_error &error) {
    throw rt::UsageError(error.what());
  }
}

/// Diagnostics with no place come first, then those of each file from top to bottom.
void sortByPlace(std::span<lang::Diagnostic> diagnostics) {
  std::ranges::stable_sort(diagnostics, {}, [](const lang::Diagnostic &diagnostic) {
    const lang::Span span = diagnostic.span;
    return std::pair(span ? std::string_view(span.file->name()) : "", span.begin);
  });
}

} // namespace

CompilationUnit::CompilationUnit(const fs::path &file, frontend::Options options)
    : options(std::move(options)), source(loadSource(sources, file)) {}

CompilationUnit::CompilationUnit(const std::string &name, std::string_view text,
                                 frontend::Options options)
    : options(std::move(options)), source(sources.add(name, text)) {}

CompilationUnit::CompilationUnit(const std::string &name, std::string_view text,
                                 const schema::RecipeT &recipe, int64_t seed)
    : source(sources.add(name, text)) {
  const fs::path folder = fs::path(name).parent_path();
  std::map<std::string, const lang::SourceFile *> files{{"", &source}};
  for (const auto &import : recipe.imports) {
    const lang::SourceFile *&file = files[import->name];
    if (!file)
      file = &sources.add(folder / import->name, import->text);
    sources.addLink({files[import->importer], import->written, file});
  }
  for (const auto &setting : recipe.overrides)
    options.overrides.push_back({setting->name, setting->value});
  options.seed = seed;
}

rt::OutputGuard CompilationUnit::outputGuard() const {
  rt::OutputGuard guard;
  guard.protect(source.name(), "this script");
  for (const auto &lowered : evaluated.programs)
    if (lowered->program.dataset)
      guard.protectData(*lowered->program.dataset);
  return guard;
}

schema::ProgramT CompilationUnit::withRecipe(const LoweredProgram &lowered) const {
  const fs::path folder = fs::absolute(source.name()).parent_path();
  const auto nameOf = [&](const lang::SourceFile *file) {
    return file == &source ? "" : fs::proximate(file->name(), folder).string();
  };
  schema::ProgramT program = lowered.program;
  program.recipe = std::make_unique<schema::RecipeT>();
  program.recipe->statement = lowered.trainIndex + 1;
  for (const lang::Sources::Link &link : sources.links())
    rt::addImport(*program.recipe, nameOf(link.importer), link.written, nameOf(link.file),
                  link.file->text());
  for (const frontend::Override &entry : options.overrides)
    rt::addOverride(*program.recipe, entry.name, entry.value);
  for (const schema::PreprocessingT &preprocessing : evaluated.loadedPreprocessing)
    program.recipe->loaded.push_back(rt::preprocessingToText(preprocessing));
  return program;
}

bool CompilationUnit::evaluate() {
  FileHost host;
  return evaluate(host);
}

bool CompilationUnit::evaluate(frontend::Host &host) {
  context = pipeline::makeContext();
  evaluated = frontend::evaluate(source, options, host, *context, sources, reported);
  return !reported.hasErrors();
}

bool CompilationUnit::trains() const {
  return std::ranges::any_of(evaluated.programs,
                             [](const auto &lowered) { return bool(lowered->program.training); });
}

bool CompilationUnit::report(const Log &log) {
  constexpr int64_t kMaxOfOneSeverity = 20;
  std::vector<lang::Diagnostic> all = reported.all();
  const auto fresh = std::span(all).subspan(std::exchange(shown, all.size()));
  sortByPlace(fresh);
  const bool hasColor = !rt::styled("", "1").empty();
  std::map<lang::Severity, int64_t> counts;
  int64_t hidden = 0;
  for (const lang::Diagnostic &diagnostic : fresh) {
    if (++counts[diagnostic.severity] <= kMaxOfOneSeverity)
      log.stream << lang::render(diagnostic, hasColor);
    else
      ++hidden;
  }
  if (hidden > 0)
    log.note("... and {} more", hidden);
  return !reported.hasErrors();
}

void CompilationUnit::stopOnErrors(const Log &log) {
  if (!report(log))
    throw ErrorsReported();
}

lang::Span CompilationUnit::spanOf(mlir::Location location) const {
  auto place = location->findInstanceOf<mlir::FileLineColLoc>();
  return place
             ? sources.characterAt(place.getFilename().str(), {place.getLine(), place.getColumn()})
             : lang::Span();
}

int64_t CompilationUnit::count(lang::Severity severity) const {
  return std::ranges::count(reported.all(), severity, &lang::Diagnostic::severity);
}

const LoweredProgram &CompilationUnit::select(const std::string &selector, bool isForTraining) {
  const size_t colon = selector.find(':');
  const std::string model = selector.substr(0, colon);
  std::set<std::string> all;
  std::set<std::string> trained;
  for (const auto &lowered : evaluated.programs) {
    all.insert(lowered->program.model);
    if (lowered->program.training)
      trained.insert(lowered->program.model);
  }
  if (all.empty())
    rt::fail("`{}` has no model to compile: none is trained or has `layers`", source.name());
  const std::set<std::string> &candidates = trained.empty() ? all : trained;
  if (model.empty() && candidates.size() > 1)
    rt::fail<rt::UsageError>("`{}` has several models; pick one of `{}` with `--model`",
                             source.name(), fmt::join(all, "`, `"));
  if (!model.empty() && !all.contains(model))
    rt::fail<rt::UsageError>("`{}` has no model `{}`, only `{}`", source.name(), model,
                             fmt::join(all, "`, `"));

  const std::string &name = model.empty() ? *candidates.begin() : model;
  std::vector<const LoweredProgram *> own;
  for (const auto &lowered : evaluated.programs)
    if (lowered->program.model == name)
      own.push_back(lowered.get());
  size_t number = 1;
  if (colon != std::string::npos) {
    number = rt::parseNumber<size_t>(selector.substr(colon + 1)).value_or(0);
    if (number < 1 || number > own.size())
      rt::fail<rt::UsageError>(
          "`--model {}` names none of the `train` statements of `{}`, which go "
          "from 1 to {}",
          selector, name, own.size());
  } else if (own.size() > 1 && isForTraining) {
    rt::fail<rt::UsageError>("`{0}` is trained {1} times, but a library holds one `train`; pick it "
                             "with `--model {0}:1` to `--model {0}:{1}`",
                             name, own.size());
  }
  const LoweredProgram &chosen = *own[number - 1];
  if (options.ranks > 1 && !chosen.program.training)
    rt::fail<rt::UsageError>("`--ranks` shares training, but `{}` has no `train` statement", name);
  return chosen;
}

const LoweredProgram &CompilationUnit::lowerModel(const std::string &selector, const Log &log,
                                                  bool isForTraining) {
  evaluate();
  stopOnErrors(log);
  return select(selector, isForTraining);
}

bool isLibrary(const fs::path &file) {
  // Peeking at a pipe would take its first bytes from the real reader.
  std::error_code ignored;
  return fs::is_regular_file(file, ignored) && rt::startsWith(file, "\177ELF");
}

} // namespace voltaic::driver
