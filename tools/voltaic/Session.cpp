#include "tools/voltaic/Session.h"

#include "runtime/data/Describe.h"
#include "runtime/data/Inputs.h"
#include "runtime/step/Model.h"
#include "runtime/support/File.h"
#include "runtime/support/Text.h"
#include "tools/voltaic/Cache.h"
#include "tools/voltaic/Output.h"

#include <fmt/ranges.h>

#include <set>

namespace voltaic::driver {
namespace {

const lang::SourceFile &loadSource(lang::Sources &sources, const std::filesystem::path &file) {
  if (isLibrary(file))
    rt::fail<rt::UsageError>("`{0}` is already compiled; train it with `voltaic-rt train {0}`",
                             file.string());
  if (file.extension() == ".yaml" || file.extension() == ".yml")
    rt::fail<rt::UsageError>("`{0}` is a config file; give it as `--config {0}`", file.string());
  if (std::error_code absent;
      std::filesystem::is_regular_file(file, absent) && rt::isWeightsFile(file))
    rt::fail<rt::UsageError>(
        "`{0}` holds weights, not a program; use it with `load` or `--weights`", file.string());
  try {
    return sources.load(file);
  } catch (const std::runtime_error &error) {
    throw rt::UsageError(error.what());
  }
}

frontend::Options optionsOf(const Input &input) {
  const rt::Settings &settings = input.settings;
  frontend::Options options;
  for (const rt::Override &setting : settings.overrides)
    options.overrides.push_back({setting.name, setting.value, setting.origin, setting.line});
  options.seed = settings.seed;
  options.memory = settings.memory;
  options.ranks = input.ranks;
  options.seedOrigin = settings.seedOrigin;
  return options;
}

/// Those with no place come first, then those of each file from top to bottom.
void sortByPlace(std::span<lang::Diagnostic> diagnostics) {
  std::ranges::stable_sort(diagnostics, {}, [](const lang::Diagnostic &diagnostic) {
    const lang::Span span = diagnostic.span;
    return std::pair(span ? std::string_view(span.file->name()) : "", span.begin);
  });
}

} // namespace

std::vector<std::string> IdleHost::describe(schema::DatasetT &dataset,
                                            const frontend::DatasetHints &hints) {
  return rt::describeDataset(dataset,
                             {hints.inputWidth, hints.outputWidth, hints.batch, hints.saved});
}

int64_t IdleHost::countClasses(const LoweredProgram &lowered) {
  rt::Model model(compileCached(lowered, {"native"}, /*quiet=*/true), {}, lowered.seed);
  return rt::checkLabels(model.compute().front(), 0, /*mayBeIgnored=*/true, "`targets`");
}

int64_t IdleHost::countInputRows(const LoweredProgram &lowered, const std::string &file) {
  const schema::DatasetT *dataset = lowered.program.dataset.get();
  try {
    rt::Warnings unshown;
    return rt::readInputFile(file, lowered.inputs,
                             dataset ? schema::encodingOf(*dataset) : schema::EncodingT(), unshown)
        .size();
  } catch (const rt::Error &) {
    // The script may have yet to write it. Any other fault is reported when it is read again.
    return 0;
  }
}

std::optional<schema::EncodingT> IdleHost::encodingIn(const std::string &file, size_t) {
  // Reading a pipe would empty it.
  if (std::error_code absent; std::filesystem::is_other(file, absent))
    return std::nullopt;
  try {
    return rt::readEncoding(file).value_or(schema::EncodingT());
  } catch (const std::runtime_error &) {
    // The run may have yet to make it. Any other fault is reported when it is read again.
    return std::nullopt;
  }
}

Session::Session(const Input &input)
    : options(optionsOf(input)), source(loadSource(sources, input.file)) {}

Session::Session(const Input &input, std::string_view text)
    : options(optionsOf(input)), source(sources.add(input.file.string(), text)) {}

Session::Session(const std::string &name, std::string_view text, const schema::RecipeT &recipe,
                 int64_t seed)
    : source(sources.add(name, text)) {
  const std::filesystem::path folder = std::filesystem::path(name).parent_path();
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

rt::OutputGuard Session::outputGuard() const {
  rt::OutputGuard guard;
  guard.protect(source.name(), "this script");
  for (const auto &lowered : evaluated.programs)
    if (lowered->program.dataset)
      guard.protectData(*lowered->program.dataset);
  return guard;
}

schema::ProgramT Session::withRecipe(const LoweredProgram &lowered) const {
  namespace fs = std::filesystem;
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
  for (const schema::EncodingT &encoding : evaluated.loadedEncodings)
    program.recipe->loaded.push_back(rt::encodingToText(encoding));
  return program;
}

bool Session::evaluate() {
  IdleHost host;
  return evaluate(host);
}

bool Session::evaluate(frontend::Host &host) {
  context = pipeline::makeContext();
  evaluated = frontend::evaluate(source, options, host, *context, sources, reported);
  return !reported.hasErrors();
}

bool Session::trains() const {
  return std::ranges::any_of(evaluated.programs,
                             [](const auto &lowered) { return bool(lowered->program.training); });
}

bool Session::report() {
  constexpr int64_t kMostOfOneSeverity = 20;
  std::vector<lang::Diagnostic> all = reported.all();
  const auto fresh = std::span(all).subspan(std::exchange(shown, all.size()));
  sortByPlace(fresh);
  int64_t errors = 0;
  int64_t warnings = 0;
  int64_t hidden = 0;
  for (const lang::Diagnostic &diagnostic : fresh) {
    if (++(diagnostic.severity == lang::Severity::Error ? errors : warnings) <= kMostOfOneSeverity)
      printDiagnostic(diagnostic);
    else
      ++hidden;
  }
  if (hidden > 0)
    fmt::print(stderr, "... and {} more\n", hidden);
  return !reported.hasErrors();
}

int64_t Session::count(lang::Severity severity) const {
  return std::ranges::count(reported.all(), severity, &lang::Diagnostic::severity);
}

const LoweredProgram &Session::select(const std::string &selector, bool isForTraining) {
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

schema::Device deviceOf(const LoweredProgram &program) {
  return program.program.training ? program.program.training->device : schema::Device::Cpu;
}

schema::ManifestT manifestOf(const LoweredProgram &program) {
  return orThrow(pipeline::describe(*program.graph, program.program, {}));
}

schema::ManifestT manifestForDeviceOf(const LoweredProgram &program) {
  pipeline::Options target;
  if (deviceOf(program) != schema::Device::Cpu)
    target.cudaArchitecture = pipeline::kDefaultCudaArchitecture;
  return orThrow(pipeline::describe(*program.graph, program.program, target));
}

int64_t flopsPerStep(const schema::ManifestT &manifest) {
  const schema::EntryT *step = schema::findEntry(manifest, {schema::EntryKind::Train});
  return step ? step->flops : 0;
}

bool isLibrary(const std::filesystem::path &file) {
  // Peeking at a pipe would take its first bytes from the real reader.
  std::error_code ignored;
  return std::filesystem::is_regular_file(file, ignored) && rt::startsWith(file, "\177ELF");
}

} // namespace voltaic::driver
