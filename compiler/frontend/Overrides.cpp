#include "compiler/frontend/Overrides.h"

#include "compiler/frontend/Error.h"
#include "lang/Parser.h"
#include "lang/PropertyNames.h"

namespace voltaic::frontend {
namespace {

lang::Span wholeOf(const lang::SourceFile &file) {
  return {&file, 0, static_cast<uint32_t>(file.text().size())};
}

} // namespace

Overrides::Overrides(const std::vector<Override> &overrides, lang::Sources &sources,
                     lang::Diagnostics &diagnostics)
    : diagnostics_(diagnostics) {
  for (const auto &[name, value, origin, line] : overrides) {
    std::string place = line > 0 ? fmt::format("{}:{}:", origin, line) : origin;
    entries_.push_back({name, origin, &sources.add(fmt::format("{} {}", place, name), value)});
  }
}

const Overrides::Entry *Overrides::take(const std::vector<std::string> &names) {
  if (!entries_.empty())
    offered_.insert(names.begin(), names.end());
  const Entry *last = nullptr;
  for (Entry &entry : entries_) {
    if (llvm::is_contained(names, entry.name)) {
      entry.used = true;
      last = &entry;
      noteValue(entry.name, entry.value->text());
    }
  }
  return last;
}

lang::ExprPtr Overrides::parse(const lang::SourceFile &value, bool isText) {
  if (isText && !value.text().starts_with('"'))
    return std::make_unique<lang::Expr>(lang::StringLiteral{value.text()}, wholeOf(value));
  if (lang::ExprPtr expr = lang::parseExpression(value, diagnostics_))
    return expr;
  throw Error::silent();
}

const lang::Expr &Overrides::expression(const lang::SourceFile &value, bool isText) {
  return *parsed_.emplace_back().values.emplace_back(parse(value, isText));
}

const lang::Property &Overrides::property(const lang::SourceFile &value, std::string key,
                                          bool isText) {
  lang::Property property{{std::move(key), wholeOf(value)}, {}, wholeOf(value)};
  if (isText)
    property.values.push_back(parse(value, isText));
  else if (auto values = lang::parsePropertyValues(value, diagnostics_))
    property.values = std::move(*values);
  else
    throw Error::silent();
  return parsed_.emplace_back(std::move(property));
}

void Overrides::listIn(schema::ProgramT &program) const {
  std::set<std::string> seen;
  for (const Entry &entry : llvm::reverse(entries_)) {
    auto listsIt = [&](const auto &setting) {
      return "train." + setting->name == entry.name ||
             (setting->name == entry.name && setting->value == entry.value->text());
    };
    if (seen.insert(entry.name).second && llvm::none_of(program.settings, listsIt))
      addSetting(program.settings, entry.name, entry.value->text(), entry.origin);
  }
}

void Overrides::listValuesIn(schema::ProgramT &program) const {
  for (const auto &[name, value] : values_)
    addSetting(program.compiled_values, name, value);
}

void Overrides::reportUnused() const {
  std::vector<std::string> candidates(offered_.begin(), offered_.end());
  for (const Entry &entry : entries_) {
    if (entry.used)
      continue;
    lang::Diagnostic &error =
        diagnostics_
            .error({}, fmt::format("`{}` from {} matches nothing in the script", entry.name,
                                   entry.origin))
            .help("it takes a top-level variable, or a property such as `train.epochs`")
            .suggest(entry.name, candidates);
    // The name may be another trainer's word for a property, or have no block or the wrong one.
    const std::string owner = entry.name.substr(0, entry.name.rfind('.') + 1);
    const std::string meant = lang::propertyMeantBy(entry.name.substr(owner.size()));
    for (const std::string &block :
         std::initializer_list<std::string>{"generate.", "dataset.", "model.", "train.", owner})
      if (std::string full = block + meant;
          offered_.contains(full) && (owner.empty() || !lang::nearestName(entry.name, candidates)))
        error.help(fmt::format("did you mean `{}`?", full));
  }
}

} // namespace voltaic::frontend
