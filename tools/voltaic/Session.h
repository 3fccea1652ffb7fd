// One source file on its way through the compiler.
#pragma once

#include "compiler/frontend/Frontend.h"
#include "compiler/pipeline/Compile.h"
#include "runtime/cli/OutputGuard.h"
#include "runtime/runs/Recipe.h"
#include "runtime/support/Error.h"
#include "tools/voltaic/Commands.h"

namespace voltaic::driver {

using frontend::LoweredProgram;
using Cells = std::vector<std::vector<std::string>>;

/// Answers the compiler's questions, and does nothing for any statement.
class IdleHost : public frontend::Host {
public:
  std::vector<std::string> describe(schema::DatasetT &dataset,
                                    const frontend::DatasetHints &hints) override;
  int64_t countClasses(const LoweredProgram &lowered) override;
  int64_t countInputRows(const LoweredProgram &lowered, const std::string &file) override;
  std::optional<schema::EncodingT> encodingIn(const std::string &file, size_t index) override;

  void print(const std::string &) override {}
  void printTensors(const LoweredProgram &, const std::vector<std::string> &) override {}
  void saveTensor(const LoweredProgram &, const std::vector<int64_t> &,
                  const std::string &) override {}
  void generate(const LoweredProgram &, const frontend::Generation &) override {}
  void train(const LoweredProgram &) override {}
  void inferRows(const LoweredProgram &, const Cells &) override {}
  void inferFile(const LoweredProgram &, const std::string &, const std::string &) override {}
  void save(const LoweredProgram &, const std::string &) override {}
  void load(const LoweredProgram &, const std::string &) override {}
};

class Session {
public:
  /// Throws `rt::UsageError` if the file cannot be read.
  explicit Session(const Input &input);
  /// As if the file held `text`.
  Session(const Input &input, std::string_view text);
  /// Of a script as a run has recorded it. It reads no source file.
  Session(const std::string &name, std::string_view text, const schema::RecipeT &recipe,
          int64_t seed);

  /// Protects the script and its data.
  rt::OutputGuard outputGuard() const;

  /// The program with the recipe that compiles it again.
  schema::ProgramT withRecipe(const LoweredProgram &lowered) const;

  const lang::SourceFile &file() const { return source; }
  const lang::Sources &files() const { return sources; }
  lang::Diagnostics &diagnostics() { return reported; }
  const frontend::Script &script() const { return evaluated; }
  bool trains() const;

  /// Builds the script's graphs, and returns whether there was no error.
  bool evaluate();
  bool evaluate(frontend::Host &host);

  /// Prints the diagnostics that are new since the last call. Returns whether there is no error.
  bool report();
  int64_t count(lang::Severity severity) const;

  /// The first program of the model so named, or with `net:2` that of its second `train`. With no
  /// name, that of the only model that is trained, or else of the only model. With `isForTraining`
  /// it throws if the model is trained several times and the name does not say which is meant.
  const LoweredProgram &select(const std::string &selector, bool isForTraining = false);

private:
  frontend::Options options;
  lang::Sources sources;
  const lang::SourceFile &source;
  lang::Diagnostics reported;
  size_t shown = 0;
  std::unique_ptr<mlir::MLIRContext> context;
  frontend::Script evaluated;
};

template <typename T>
T orThrow(llvm::Expected<T> result) {
  if (!result)
    throw rt::Error(llvm::toString(result.takeError()));
  return std::move(*result);
}

/// The `device` of the program's `train` statement. The CPU if it has none.
schema::Device deviceOf(const LoweredProgram &program);

/// What the graph passes make of a program, without generating code.
schema::ManifestT manifestOf(const LoweredProgram &program);
/// The same, with the plan for the default GPU too unless the program's `device` is the CPU.
schema::ManifestT manifestForDeviceOf(const LoweredProgram &program);

/// The floating-point operations of one training step's contractions. 0 if it does not train.
int64_t flopsPerStep(const schema::ManifestT &manifest);

/// Whether the file begins as a compiled library does.
bool isLibrary(const std::filesystem::path &file);

} // namespace voltaic::driver
