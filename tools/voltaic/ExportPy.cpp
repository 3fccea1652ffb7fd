#include "compiler/export/PyTorch.h"
#include "runtime/support/File.h"
#include "runtime/support/Threefry.h"
#include "tools/voltaic/Output.h"
#include "tools/voltaic/Rehearsal.h"

namespace voltaic::driver {

int exportPy(const Input &input, const ExportOptions &options) {
  Session session(input);
  session.evaluate();
  if (!session.report())
    return kFailure;
  const LoweredProgram &lowered = session.select(options.model);
  session.report();
  if (!lowered.canInfer)
    rt::fail("nothing tells the shape of the input of `{}`: train it, or `infer` with it",
             lowered.program.model);

  const std::string program = orThrow(python::exportToPyTorch(
      *lowered.graph, lowered.program, rt::streamKey(lowered.seed, rt::Stream::Evaluation)));
  if (options.output.empty()) {
    print(program);
    return kSuccess;
  }
  guardOutputs(session).check(options.output);
  rt::writeFile(options.output, program);
  printLine(options.output.string());
  return kSuccess;
}

} // namespace voltaic::driver
