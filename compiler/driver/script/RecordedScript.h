// Evaluates the script that a run's folder records, as it was when the run was trained.
#pragma once

#include "compiler/driver/history/RunRecord.h"
#include "compiler/driver/script/CompilationUnit.h"

namespace voltaic::driver {

/// It is its own host, since the data may have moved and the loaded files may have changed.
class RecordedScript : FileHost {
public:
  /// `run` must have a recipe. If `dataFolder` is given, the data is looked for only there.
  RecordedScript(const RunRecord &run, fs::path dataFolder);

  /// Returns the program of the `train` statement that the run belongs to.
  const LoweredProgram &trainedProgram() const;

  CompilationUnit unit;
  /// Whether the script names any file or folder of data.
  bool namesData = false;

private:
  std::vector<std::string> describe(schema::DatasetT &dataset,
                                    const frontend::DatasetHints &hints) override;
  std::optional<schema::PreprocessingT> preprocessingIn(const std::string &file,
                                                        size_t index) override;
  fs::path find(const fs::path &path, bool isNamedSet) const;

  const RunRecord &run;
  fs::path dataFolder;
};

/// Whether the script that the run in `folder` records evaluates to `lowered`. A script that this
/// release refuses counts as the same, since its author had to change it.
bool recordsSameProgram(const fs::path &folder, const LoweredProgram &lowered);

} // namespace voltaic::driver
