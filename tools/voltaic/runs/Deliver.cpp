#include "tools/voltaic/runs/Deliver.h"

#include "runtime/cli/OutputGuard.h"
#include "runtime/support/File.h"
#include "tools/voltaic/Output.h"

namespace voltaic::driver {

void deliver(std::string_view content, const std::filesystem::path &output,
             const std::vector<RunRecord> &runs) {
  if (output.empty())
    return print(content);
  rt::OutputGuard guard;
  for (const RunRecord &run : runs)
    for (const std::string &file : run.dataFiles)
      guard.protect(run.directory / file, "the data of " + run.name());
  guard.check(output);
  rt::writeFile(output, content);
}

} // namespace voltaic::driver
