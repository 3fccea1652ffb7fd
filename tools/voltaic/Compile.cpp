// `compile`, `compile-train` and `export-py`.
#include "compiler/driver/package/Package.h"
#include "tools/voltaic/Commands.h"

namespace voltaic::cli {
namespace {

void compileWithExtension(const Flags &flags, const char *extension) {
  if (flags.cuda && !flags.emit.empty() && flags.emit != "gpu-schedule" && flags.emit != "cuda" &&
      flags.emit != "ptx")
    rt::fail<rt::UsageError>("`--cuda` has no effect on `--emit {}`; the GPU's stages are "
                             "`gpu-schedule`, `cuda` and `ptx`",
                             flags.emit);
  PackageOptions options{.model = flags.model,
                         .target = flags.target,
                         .cudaArchitecture = flags.cuda ? parseArchitecture(*flags.cuda) : 0,
                         .output = flags.output,
                         .stage = flags.emit,
                         .makesProgram = flags.makesProgram,
                         .weights = flags.weights,
                         .depfile = flags.depfile,
                         .config = flags.settings.config};
  if (options.output.empty() && flags.emit.empty())
    options.output = fs::path(flags.file).replace_extension(flags.makesProgram ? "" : extension);
  CompilationUnit unit = flags.readScript();
  print(writePackage(unit, options, flags.log()));
  if (flags.emit.empty())
    printLine("{}", options.output.string());
}

} // namespace

void compileCommand(const Flags &flags) { compileWithExtension(flags, ".so"); }
void compileTrainCommand(const Flags &flags) { compileWithExtension(flags, ".train.so"); }

void exportPyCommand(const Flags &flags) {
  CompilationUnit unit = flags.readScript();
  const std::string program = exportToPyTorch(unit, flags.model, flags.output, flags.log());
  print(flags.output.empty() ? program : flags.output.string() + "\n");
}

} // namespace voltaic::cli
