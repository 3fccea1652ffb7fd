// What it takes, beside a script's own text, to compile one of its `train` statements again.
#pragma once

#include "runtime/train/Identity.h"
#include "schema/manifest_generated.h"

#include <nlohmann/json_fwd.hpp>

#include <optional>

namespace voltaic::rt {

struct Recipe {
  /// Files are named from the script's folder, and the script itself by an empty name.
  struct Import {
    std::string importer;
    /// As the `import` statement has it.
    std::string written;
    std::string name;
    std::string text;
  };

  /// Which of the script's `train` statements, counted from 1.
  int64_t statement = 1;
  /// An importer is imported before it imports.
  std::vector<Import> imports;
  /// Of `--set` and `--config`, in order.
  Facts overrides;
};

/// Makes the recipe travel with the program, into an artifact and from there into a run's manifest.
/// It is kept among the `compiled_values`, under a name that no variable can have.
void attachRecipe(schema::ProgramT &program, const Recipe &recipe);
std::optional<Recipe> recipeOf(const schema::ProgramT &program);

/// The script's variables, and the properties of its models and datasets.
Facts variablesOf(const schema::ProgramT &program);

nlohmann::ordered_json recipeToJson(const Recipe &recipe);
/// Throws a JSON exception if a part is missing, and an `Error` for another version.
Recipe recipeFromJson(const nlohmann::ordered_json &json);

} // namespace voltaic::rt
