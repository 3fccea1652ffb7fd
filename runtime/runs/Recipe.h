// How a program was compiled, in the words of a run's manifest.
#pragma once

#include "runtime/runs/Identity.h"
#include "schema/manifest_generated.h"

#include <nlohmann/json_fwd.hpp>

namespace voltaic::rt {

void addImport(schema::RecipeT &recipe, std::string importer, std::string written, std::string name,
               std::string text);
void addOverride(schema::RecipeT &recipe, std::string name, std::string value);

/// The script's variables, and the properties of its models and datasets.
Facts variablesOf(const schema::ProgramT &program);

nlohmann::ordered_json recipeToJson(const schema::RecipeT &recipe);
/// Throws a JSON exception if a part is missing, and an `Error` for another version.
schema::RecipeT recipeFromJson(const nlohmann::ordered_json &json);

} // namespace voltaic::rt
