// Records how a program was compiled, so that a run's folder is enough to compile it again.
#pragma once

#include "runtime/runs/Identity.h"
#include "schema/manifest_generated.h"

#include <nlohmann/json_fwd.hpp>

namespace voltaic::rt {

/// Adds a default table to a list of a FlatBuffers object, and returns it.
template <typename T>
T &append(std::vector<std::unique_ptr<T>> &tables) {
  return *tables.emplace_back(std::make_unique<T>());
}

/// Gives one of the program's settings a new value and origin. `train.lr` is listed as `lr`.
void recordSetting(schema::ProgramT &program, const schema::SettingT &setting);

void addImport(schema::RecipeT &recipe, std::string importer, std::string written, std::string name,
               std::string text);
void addOverride(schema::RecipeT &recipe, std::string name, std::string value);

/// The script's variables, and the properties of its models and datasets.
Facts variablesOf(const schema::ProgramT &program);

nlohmann::ordered_json recipeToJson(const schema::RecipeT &recipe);
/// Throws a JSON exception if a part is missing, and an `Error` for another version.
schema::RecipeT recipeFromJson(const nlohmann::ordered_json &json);

} // namespace voltaic::rt
