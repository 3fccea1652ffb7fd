// Answers the front end's questions by reading this machine's files.
#pragma once

#include "compiler/frontend/Frontend.h"

namespace voltaic::driver {

class FileHost : public frontend::Host {
public:
  /// A run that began under the first release keeps that release's axes of standardization.
  explicit FileHost(bool isOfFirstRelease = false) : isOfFirstRelease(isOfFirstRelease) {}

  std::vector<std::string> describe(schema::DatasetT &dataset,
                                    const frontend::DatasetHints &hints) override;
  int64_t countClasses(const frontend::LoweredProgram &lowered) override;
  int64_t countInputRows(const frontend::LoweredProgram &lowered, const std::string &file) override;
  std::optional<schema::PreprocessingT> preprocessingIn(const std::string &file,
                                                        size_t index) override;

private:
  bool isOfFirstRelease;
};

} // namespace voltaic::driver
