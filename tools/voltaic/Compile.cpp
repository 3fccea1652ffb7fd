#include "compiler/target/cuda/Nvrtc.h"
#include "lang/Lexer.h"
#include "lang/Parser.h"
#include "runtime/support/Console.h"
#include "runtime/support/File.h"
#include "tools/voltaic/CHeader.h"
#include "tools/voltaic/Cache.h"
#include "tools/voltaic/Depfile.h"
#include "tools/voltaic/Device.h"
#include "tools/voltaic/KnownWeights.h"
#include "tools/voltaic/Loads.h"
#include "tools/voltaic/Output.h"
#include "tools/voltaic/PredictHeader.h"
#include "tools/voltaic/Rehearsal.h"
#include "tools/voltaic/Trainer.h"
#include "tools/voltaic/Tune.h"

namespace voltaic::driver {
namespace {

namespace fs = std::filesystem;

/// `tokens` and `ast` come before the stages of `pipeline::Stage`.
constexpr int kSyntaxStages = 2;

pipeline::Stage stageNamed(const std::string &name) {
  const auto index = std::ranges::find(stageNames(), name) - stageNames().begin();
  return static_cast<pipeline::Stage>(index - kSyntaxStages);
}

void emit(const std::string &text, const fs::path &output) {
  if (output.empty())
    print(text);
  else
    rt::writeFile(output, text);
}

int emitSyntax(Session &session, const CompileOptions &options) {
  const std::string text = options.emit == "tokens"
                               ? lang::dump(lang::lex(session.file(), session.diagnostics()))
                               : lang::dump(lang::parse(session.file(), session.diagnostics()));
  if (!session.report())
    return kFailure;
  emit(text, options.output);
  return kSuccess;
}

/// Without the paths of this machine, so that a project gives the same bytes wherever it lies.
schema::ProgramT portableProgram(const Session &session, const LoweredProgram &lowered) {
  schema::ProgramT program = session.withRecipe(lowered);
  program.source_name = fs::path(program.source_name).filename();
  if (program.dataset)
    schema::forEachPath(*program.dataset, [&](std::string &path) {
      if (const auto written = lowered.writtenPaths.find(path);
          written != lowered.writtenPaths.end())
        path = written->second;
    });
  return program;
}

/// The architecture that the script's own `device` calls for, or 0 for none.
int impliedArchitecture(const LoweredProgram &lowered) {
  if (deviceOf(lowered) == schema::Device::Cpu)
    return 0;
  llvm::Error missing = cuda::nvrtcVersion().takeError();
  if (!missing)
    return pipeline::kDefaultCudaArchitecture;
  const std::string reason = llvm::toString(std::move(missing));
  if (deviceOf(lowered) == schema::Device::Cuda)
    rt::fail("the script has `device cuda`, but {}. `--set train.device=cpu` does without", reason);
  rt::warn(fmt::format("`device auto` will take the CPU with this library, because {}", reason));
  return 0;
}

pipeline::Options targetOf(const CompileOptions &options) {
  pipeline::Options target;
  if (!options.selection.cpuTarget.empty())
    target.cpuTarget = options.selection.cpuTarget;
  if (!options.cuda)
    return target;
  if (!options.emit.empty() && options.emit != "cuda" && options.emit != "ptx")
    rt::fail<rt::UsageError>("`--cuda` has no effect on `--emit {}`; the GPU's stages are `cuda` "
                             "and `ptx`",
                             options.emit);
  target.cudaArchitecture = parseArchitecture(*options.cuda);
  // A missing NVRTC, or an architecture that it lacks, should not wait for the graph passes.
  if (options.emit != "cuda")
    orThrow(cuda::compileToPtx("", target.cudaArchitecture));
  return target;
}

void writeArtifact(const LoweredProgram &lowered, const schema::ProgramT &program,
                   const pipeline::Options &target, const fs::path &library) {
  const fs::path header = fs::path(library).replace_extension(".h");
  if (header == library || (fs::exists(library) && !fs::is_regular_file(library)))
    rt::fail<rt::UsageError>("`-o {}` must name the library's file, such as `model.so`",
                             library.string());
  if (fs::exists(header) && !rt::startsWith(header, kHeaderBanner))
    rt::fail("`{}` was not written by voltaic and is in the way of the C header; move it, or "
             "choose another name with `-o`",
             header.string());

  const pipeline::Artifact built = orThrow(pipeline::compile(*lowered.graph, program, target));
  // Both are written before either appears, so that a failure leaves the old pair.
  rt::AtomicFile libraryFile(library);
  rt::AtomicFile headerFile(header);
  libraryFile.write(built.sharedObject);
  headerFile.write(cHeader(built.manifest) + predictHeader(built.manifest, lowered.seed));
  libraryFile.commit();
  headerFile.commit();
  if (target.kernels == schema::Kernels::OneDnn)
    rt::warn("with `--kernels onednn`, the library's bits depend on the processor and the threads");
  printLine(library.string());
}

} // namespace

std::string defaultArchitectureName() {
  return fmt::format("sm_{}", pipeline::kDefaultCudaArchitecture);
}

const std::vector<std::string> &stageNames() {
  static const std::vector<std::string> names{"tokens",  "ast",  "graph", "grad", "opt", "schedule",
                                              "kernels", "llvm", "asm",   "cuda", "ptx"};
  return names;
}

int compile(const Input &input, const CompileOptions &options) {
  pipeline::Options target = targetOf(options);
  Session session(input);
  fs::path output = options.output;
  if (output.empty() && options.emit.empty())
    output = fs::path(input.file).replace_extension(options.defaultExtension);
  if (std::error_code absent; fs::equivalent(output, input.file, absent))
    rt::fail<rt::UsageError>("the output would replace the source, `{}`", output.string());
  if (output.extension() == ".vt")
    session.outputGuard().check(output);
  if (options.emit == "tokens" || options.emit == "ast")
    return emitSyntax(session, options);

  session.evaluate();
  if (!session.report())
    return kFailure;
  const LoweredProgram &selected =
      session.select(options.selection.model, options.emit.empty() && options.weights.empty());
  for (const fs::path &written : {output, options.depfile})
    if (fs::is_regular_file(written)) {
      rt::OutputGuard guard = guardOutputs(session);
      guard.protect(options.weights, "the weights");
      guard.protect(input.settings.config, "the config");
      guard.check(written);
    }
  std::optional<LoweredProgram> embedded;
  const fs::path weights = weightsToEmbed(session, selected, options.weights);
  if (!weights.empty() && input.kernelFlags.kernels == schema::Kernels::OneDnn)
    rt::fail<rt::UsageError>("embedded weights infer without a runtime, which `--kernels onednn` "
                             "would need");
  if (!weights.empty())
    embedded = withEmbedded(selected, weights);
  const LoweredProgram &lowered = embedded ? *embedded : selected;
  session.report();

  if (!options.cuda && options.emit.empty())
    target.cudaArchitecture = impliedArchitecture(lowered);
  target =
      withKernels(target, lowered, input.kernelFlags, input.kernelFlags.threads, /*quiet=*/false);
  if (target.cudaArchitecture != 0 && options.emit.empty())
    target.knownAnswers = cachedKnownAnswers(target.cudaArchitecture);
  if (!options.depfile.empty())
    rt::writeFile(options.depfile,
                  dependencyRule(output, session, lowered, {weights, input.settings.config}));
  schema::ProgramT program = portableProgram(session, lowered);
  if (options.emit.empty())
    listLoads(session, selected, /*keepsPaths=*/target.cpuTarget == "native", program);
  if (!options.weights.empty())
    program.embedded->file = options.weights.filename();
  if (options.makesProgram)
    writeTrainer(*lowered.graph, program, target, output);
  else if (options.emit.empty())
    writeArtifact(lowered, program, target, output);
  else
    emit(orThrow(pipeline::printStage(*lowered.graph, stageNamed(options.emit), target,
                                      lowered.program)),
         output);
  return kSuccess;
}

} // namespace voltaic::driver
