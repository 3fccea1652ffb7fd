#include "runtime/train/Recipe.h"

#include "runtime/core/Error.h"
#include "runtime/support/Json.h"

namespace voltaic::rt {
namespace {

constexpr int kVersion = 1;
constexpr std::string_view kEntryName = "(recipe)";

bool isRecipe(const std::unique_ptr<schema::SettingT> &entry) { return entry->name == kEntryName; }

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

void attachRecipe(schema::ProgramT &program, const Recipe &recipe) {
  std::erase_if(program.compiled_values, isRecipe);
  auto &entry = *program.compiled_values.emplace_back(std::make_unique<schema::SettingT>());
  entry.name = kEntryName;
  entry.value = toText(recipeToJson(recipe));
}

std::optional<Recipe> recipeOf(const schema::ProgramT &program) {
  const auto entry = std::ranges::find_if(program.compiled_values, isRecipe);
  if (entry == program.compiled_values.end())
    return std::nullopt;
  try {
    return recipeFromJson(Json::parse((*entry)->value));
  } catch (const Json::exception &) {
    fail("the library of {} is damaged: its recipe cannot be read", program.source_name);
  }
}

Facts variablesOf(const schema::ProgramT &program) {
  Facts variables;
  for (const auto &entry : program.compiled_values)
    if (!isRecipe(entry) && !entry->name.starts_with("train.") && !isAlias(*entry, program))
      variables.emplace_back(entry->name, entry->value);
  return variables;
}

Json recipeToJson(const Recipe &recipe) {
  Json imports = Json::array();
  for (const Recipe::Import &file : recipe.imports)
    imports.push_back({{"importer", file.importer},
                       {"written", file.written},
                       {"name", file.name},
                       {"text", file.text}});
  Json overrides = Json::object();
  for (const auto &[name, value] : recipe.overrides)
    overrides[name] = value;
  return {{"version", kVersion},
          {"statement", recipe.statement},
          {"imports", imports},
          {"overrides", overrides}};
}

Recipe recipeFromJson(const Json &json) {
  if (json.at("version") != kVersion)
    fail("the recipe has version {}, but this program reads version {}", toText(json.at("version")),
         kVersion);
  Recipe recipe;
  json.at("statement").get_to(recipe.statement);
  for (const Json &file : json.at("imports"))
    recipe.imports.push_back(
        {file.at("importer"), file.at("written"), file.at("name"), file.at("text")});
  for (const auto &item : json.at("overrides").items())
    recipe.overrides.emplace_back(item.key(), item.value().get<std::string>());
  return recipe;
}

} // namespace voltaic::rt
