// One script with its imports, its diagnostics and the graphs that it evaluates to.
#pragma once

#include "compiler/driver/compile/Compile.h"
#include "compiler/driver/script/FileHost.h"
#include "runtime/cli/OutputGuard.h"

namespace voltaic::driver {

namespace action = frontend::action;
using frontend::Statement;

/// Thrown to make a command fail once the user has been told why, so that nothing more is printed.
struct ErrorsReported {};

class CompilationUnit {
public:
  /// Throws `rt::UsageError` if the file cannot be read, or is not a script.
  CompilationUnit(const fs::path &file, frontend::Options options);
  /// Takes `text` for the content of the file `name`.
  CompilationUnit(const std::string &name, std::string_view text, frontend::Options options);
  /// Takes the imports and overrides from a run's recipe, and reads no source file.
  CompilationUnit(const std::string &name, std::string_view text, const schema::RecipeT &recipe,
                  int64_t seed);

  const lang::SourceFile &file() const { return source; }
  const lang::Sources &files() const { return sources; }
  lang::Diagnostics &diagnostics() { return reported; }
  const frontend::Script &script() const { return evaluated; }
  bool trains() const;

  /// Builds the script's graphs and statements, and returns whether there was no error.
  bool evaluate(frontend::Host &host);
  bool evaluate();

  /// Writes the diagnostics that are new since the last call. Returns whether there is no error.
  bool report(const Log &log);
  /// Reports, and throws `ErrorsReported` if there is an error.
  void stopOnErrors(const Log &log);
  int64_t count(lang::Severity severity) const;
  /// Returns the place in the source that an op came from, which may be none.
  lang::Span spanOf(mlir::Location location) const;

  /// Returns the first program of the model so named, or for `net:2` that of its second `train`.
  /// An empty selector means the only model that is trained, or else the only model. With
  /// `isForTraining`, the selector must say which is meant if the model is trained several times.
  const LoweredProgram &select(const std::string &selector, bool isForTraining = false);
  /// Evaluates the script, stops on errors, and selects a model.
  const LoweredProgram &lowerModel(const std::string &selector, const Log &log,
                                   bool isForTraining = false);

  /// Returns a guard that protects the script and its data.
  rt::OutputGuard outputGuard() const;
  /// Returns the program's description, with the recipe from which a run can compile it again.
  schema::ProgramT withRecipe(const LoweredProgram &lowered) const;

private:
  frontend::Options options;
  lang::Sources sources;
  const lang::SourceFile &source;
  lang::Diagnostics reported;
  size_t shown = 0;
  std::unique_ptr<mlir::MLIRContext> context;
  frontend::Script evaluated;
};

/// Whether the file begins as a compiled library does.
bool isLibrary(const fs::path &file);

} // namespace voltaic::driver
