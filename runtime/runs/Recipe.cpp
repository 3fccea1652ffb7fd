#include "runtime/runs/Recipe.h"

#include "runtime/support/Error.h"
#include "runtime/support/Json.h"

namespace voltaic::rt {
namespace {

constexpr int kVersion = 1;

/// A property is listed both as `net.layers` and as `model.layers`.
bool isAlias(const schema::SettingT &entry, const schema::ProgramT &program) {
  const size_t dot = entry.name.find('.');
  if (dot == std::string::npos || entry.name.starts_with("model.") ||
      entry.name.starts_with("dataset."))
    return false;
  const std::string property = entry.name.substr(dot);
  return std::ranges::any_of(program.compiled_values, [&](const auto &other) {
    return (other->name == "model" + property || other->name == "dataset" + property) &&
           other->value == entry.value;
  });
}

} // namespace

void addImport(schema::RecipeT &recipe, std::string importer, std::string written, std::string name,
               std::string text) {
  append(recipe.imports) = {
      {}, std::move(importer), std::move(written), std::move(name), std::move(text)};
}

void addOverride(schema::RecipeT &recipe, std::string name, std::string value) {
  append(recipe.overrides) = {{}, std::move(name), std::move(value), ""};
}

void recordSetting(schema::ProgramT &program, const schema::SettingT &setting) {
  // The compiler lists an override of a dataset's property under both of its names.
  const std::string property = setting.name.substr(setting.name.rfind('.') + 1);
  const auto matches = [&](const auto &old) {
    return old->name == setting.name || old->name == property;
  };
  if (std::ranges::none_of(program.settings, matches))
    append(program.settings).name = property;
  for (const auto &old : program.settings)
    if (matches(old))
      *old = {{}, old->name, setting.value, setting.origin};
}

Facts variablesOf(const schema::ProgramT &program) {
  Facts variables;
  for (const auto &entry : program.compiled_values)
    if (!entry->name.starts_with("train.") && !isAlias(*entry, program))
      variables.emplace_back(entry->name, entry->value);
  return variables;
}

Json recipeToJson(const schema::RecipeT &recipe) {
  Json imports = Json::array();
  for (const auto &file : recipe.imports)
    imports.push_back({{"importer", file->importer},
                       {"written", file->written},
                       {"name", file->name},
                       {"text", file->text}});
  Json overrides = Json::object();
  for (const auto &setting : recipe.overrides)
    overrides[setting->name] = setting->value;
  Json json = {{"version", kVersion},
               {"statement", recipe.statement},
               {"imports", imports},
               {"overrides", overrides}};
  if (!recipe.loaded.empty())
    json["loaded"] = recipe.loaded;
  return json;
}

schema::RecipeT recipeFromJson(const Json &json) {
  if (json.at("version") != kVersion)
    fail("the recipe has version {}, but this program reads version {}", toText(json.at("version")),
         kVersion);
  schema::RecipeT recipe;
  json.at("statement").get_to(recipe.statement);
  for (const Json &file : json.at("imports"))
    addImport(recipe, file.at("importer"), file.at("written"), file.at("name"), file.at("text"));
  for (const auto &item : json.at("overrides").items())
    addOverride(recipe, item.key(), item.value());
  recipe.loaded = json.value("loaded", std::vector<std::string>());
  return recipe;
}

} // namespace voltaic::rt
