#include "compiler/driver/script/FileHost.h"

#include "compiler/driver/compile/Compile.h"
#include "runtime/data/Describe.h"
#include "runtime/data/Inputs.h"
#include "runtime/runs/RecordedDefaults.h"
#include "runtime/step/Model.h"

namespace voltaic::driver {

std::vector<std::string> FileHost::describe(schema::DatasetT &dataset,
                                            const frontend::DatasetHints &hints) {
  std::vector<std::string> warnings =
      rt::describeDataset(dataset, {hints.inputWidth, hints.outputWidth, hints.batch, hints.saved});
  if (isOfFirstRelease)
    rt::chooseAxesByRank(dataset);
  return warnings;
}

int64_t FileHost::countClasses(const LoweredProgram &lowered) {
  rt::Model model(compileToRun(lowered), {}, lowered.seed);
  return rt::checkLabels(model.compute().front(), 0, /*mayBeIgnored=*/true, "`targets`");
}

int64_t FileHost::countInputRows(const LoweredProgram &lowered, const std::string &file) {
  const schema::DatasetT *dataset = lowered.program.dataset.get();
  try {
    rt::Warnings unshown;
    return rt::readInputFile(file, lowered.inputs,
                             dataset ? schema::preprocessingOf(*dataset) : schema::PreprocessingT(),
                             unshown)
        .size();
  } catch (const rt::Error &) {
    // The script may have yet to write the file. Any other fault is reported when it is read again.
    return 0;
  }
}

std::optional<schema::PreprocessingT> FileHost::preprocessingIn(const std::string &file, size_t) {
  // Reading a pipe would empty it.
  if (std::error_code absent; fs::is_other(file, absent))
    return std::nullopt;
  try {
    return rt::readPreprocessing(file).value_or(schema::PreprocessingT());
  } catch (const std::runtime_error &) {
    // Training may have yet to write the file. Any other fault is reported when it is read again.
    return std::nullopt;
  }
}

} // namespace voltaic::driver
