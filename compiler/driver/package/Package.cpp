#include "compiler/driver/package/Package.h"

#include "compiler/driver/compile/Specialize.h"
#include "compiler/driver/package/CHeader.h"
#include "compiler/driver/script/Queries.h"
#include "compiler/export/PyTorch.h"
#include "compiler/target/cuda/Nvrtc.h"
#include "lang/Lexer.h"
#include "lang/Parser.h"
#include "runtime/abi/Appended.h"
#include "runtime/exec/Elf.h"
#include "runtime/support/Console.h"
#include "runtime/support/File.h"
#include "runtime/support/Threefry.h"

namespace voltaic::driver {
namespace {

/// `tokens` and `ast` come before the stages of `pipeline::Stage`.
constexpr int kSyntaxStages = 2;

pipeline::Stage stageNamed(const std::string &name) {
  const auto index = std::ranges::find(stageNames(), name) - stageNames().begin();
  return static_cast<pipeline::Stage>(index - kSyntaxStages);
}

std::string emitStage(std::string text, const fs::path &output) {
  if (output.empty())
    return text;
  rt::writeFile(output, text);
  return "";
}

std::string spelledForMake(const fs::path &path) {
  std::string spelled;
  for (char c : fs::absolute(path).string()) {
    if (c == ' ' || c == '#' || c == '$')
      spelled += c == '$' ? '$' : '\\';
    spelled += c;
  }
  return spelled;
}

/// Returns a rule for Make or Ninja: `output` depends on the script, its imports, its data, the
/// weights that it loads, and `others`.
std::string dependencyRule(const fs::path &output, const CompilationUnit &unit,
                           const LoweredProgram &lowered, std::vector<fs::path> others) {
  others.emplace_back(unit.file().name());
  for (const lang::Sources::Link &link : unit.files().links())
    others.emplace_back(link.file->name());
  for (const auto &[path, written] : lowered.writtenPaths)
    others.emplace_back(path);
  for (const auto &[path, written] : unit.script().loadedPaths)
    others.emplace_back(path);
  std::string rule = spelledForMake(output) + ":";
  for (const fs::path &path : others)
    if (fs::exists(path))
      rule += " " + spelledForMake(path);
  return rule + "\n";
}

/// Leaves out this machine's paths, so that a project gives the same bytes wherever it lies.
schema::ProgramT portableProgram(const CompilationUnit &unit, const LoweredProgram &lowered) {
  schema::ProgramT program = unit.withRecipe(lowered);
  program.source_name = fs::path(program.source_name).filename();
  if (program.dataset)
    schema::forEachPath(*program.dataset, [&](std::string &path) {
      if (const auto written = lowered.writtenPaths.find(path);
          written != lowered.writtenPaths.end())
        path = written->second;
    });
  return program;
}

/// Returns the architecture that the script's own `device` calls for, or 0 for none.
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

void writeLibrary(const LoweredProgram &lowered, const schema::ProgramT &program,
                  const pipeline::Options &target, const fs::path &library, const Log &log) {
  const fs::path header = fs::path(library).replace_extension(".h");
  if (header == library || (fs::exists(library) && !fs::is_regular_file(library)))
    rt::fail<rt::UsageError>("`-o {}` must name the library's file, such as `model.so`",
                             library.string());
  if (fs::exists(header) && !rt::startsWith(header, kHeaderBanner))
    rt::fail("`{}` was not written by voltaic and is in the way of the C header; move it, or "
             "choose another name with `-o`",
             header.string());

  const pipeline::Artifact built = compileLibrary(*lowered.graph, program, target, log);
  // Both are written before either appears, so that a failure leaves the old pair.
  rt::AtomicFile libraryFile(library);
  rt::AtomicFile headerFile(header);
  libraryFile.write(built.sharedObject);
  headerFile.write(cHeader(built.manifest) + predictHeader(built.manifest, lowered.seed));
  libraryFile.commit();
  headerFile.commit();
  if (target.kernels == schema::Kernels::OneDnn)
    rt::warn("with `--kernels onednn`, the library's bits depend on the processor and the threads");
}

/// The libraries that the executable loads besides the C library, as they had no static form.
constexpr std::string_view kTrainerNeeds = VOLTAIC_TRAINER_NEEDS;

std::string readBareTrainer() {
  const fs::path file =
      fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" / "voltaic-trainer";
  if (!fs::exists(file))
    rt::fail("`--exe` copies {}, which is missing; build or install Voltaic again", file.string());
  return rt::readFile(file);
}

/// An ELF file of any type names its architecture in the same place.
std::string_view machineOf(std::string_view file) {
  return file.substr(offsetof(Elf64_Ehdr, e_machine), sizeof(Elf64_Half));
}

/// Writes an executable that holds the runtime and `program`. It first refuses what needs a plugin.
void writeTrainer(mlir::ModuleOp graph, const schema::ProgramT &program,
                  const pipeline::Options &target, const fs::path &output, const Log &log) {
  if (fs::exists(output) && !fs::is_regular_file(output))
    rt::fail<rt::UsageError>("{} is no file, and is in the way of the program; name that with `-o`",
                             output.string());
  if (fs::exists(output) && fs::file_size(output) > 0 && !rt::startsWith(output, ELFMAG))
    rt::fail("{} is no program, and is in the way; move it, or choose another name with `-o`",
             output.string());
  if (target.kernels == schema::Kernels::OneDnn)
    rt::fail<rt::UsageError>("`--exe` cannot hold oneDNN; leave out `--kernels onednn`");
  if (program.ranks > 1)
    rt::fail<rt::UsageError>("`--exe` cannot hold MPI; for `--ranks`, compile a library");
  std::string trainer = readBareTrainer();
  const std::string library = compileLibrary(graph, program, target, log).sharedObject;
  if (machineOf(library) != machineOf(trainer))
    rt::fail<rt::UsageError>("`--exe` copies this machine's runtime, so it cannot be for `{}`; "
                             "compile a library, and use `voltaic-rt` there",
                             target.cpuTarget);

  rt::AtomicFile file(output);
  file.write(withArtifact(std::move(trainer), library));
  // Whoever may read the file may run it.
  const auto readers = fmt::underlying(fs::status(file.path()).permissions()) & 0444;
  fs::permissions(file.path(), static_cast<fs::perms>(readers >> 2), fs::perm_options::add);
  file.commit();
  if (!kTrainerNeeds.empty())
    rt::warn(fmt::format("the program needs {} wherever it runs, as the system that built Voltaic "
                         "had no static form of them",
                         kTrainerNeeds));
}

} // namespace

const std::vector<std::string> &stageNames() {
  static const std::vector<std::string> names{"tokens", "ast",          "graph",   "grad",
                                              "opt",    "schedule",     "kernels", "llvm",
                                              "asm",    "gpu-schedule", "cuda",    "ptx"};
  return names;
}

std::string writePackage(CompilationUnit &unit, const PackageOptions &options, const Log &log) {
  const fs::path &output = options.output;
  const bool generatesCode = options.stage.empty();
  // A missing NVRTC, or an architecture that it lacks, should not wait for the graph passes.
  if (options.cudaArchitecture != 0 && (generatesCode || options.stage == "ptx"))
    orThrow(cuda::compileToPtx("", options.cudaArchitecture));
  if (std::error_code absent; fs::equivalent(output, unit.file().name(), absent))
    rt::fail<rt::UsageError>("the output would replace the source, `{}`", output.string());
  if (output.extension() == ".vt")
    unit.outputGuard().check(output);
  if (options.stage == "tokens" || options.stage == "ast") {
    std::string text = options.stage == "tokens"
                           ? lang::dump(lang::lex(unit.file(), unit.diagnostics()))
                           : lang::dump(lang::parse(unit.file(), unit.diagnostics()));
    unit.stopOnErrors(log);
    return emitStage(std::move(text), output);
  }

  const LoweredProgram &selected =
      unit.lowerModel(options.model, log, generatesCode && options.weights.empty());
  for (const fs::path &written : {output, options.depfile})
    if (fs::is_regular_file(written)) {
      rt::OutputGuard guard = guardAllInputs(unit);
      guard.protect(options.weights, "the weights");
      guard.protect(options.config, "the config");
      guard.check(written);
    }
  std::optional<LoweredProgram> embedded;
  const fs::path weights = weightsToEmbed(unit.script(), selected, options.weights, log);
  if (!weights.empty() && options.target.kernels == schema::Kernels::OneDnn)
    rt::fail<rt::UsageError>("embedded weights infer without a runtime, which `--kernels onednn` "
                             "would need");
  if (!weights.empty())
    embedded = withEmbedded(selected, weights);
  const LoweredProgram &lowered = embedded ? *embedded : selected;

  TargetOptions wanted = options.target;
  if (wanted.cpuTarget.empty())
    wanted.cpuTarget = "portable";
  const int architecture = options.cudaArchitecture == 0 && generatesCode
                               ? impliedArchitecture(lowered)
                               : options.cudaArchitecture;
  pipeline::Options target = pipelineOptions(lowered, wanted, architecture, log);
  if (architecture != 0 && generatesCode)
    target.knownAnswers = cachedKnownAnswers(architecture);
  if (!options.depfile.empty())
    rt::writeFile(options.depfile,
                  dependencyRule(output, unit, lowered, {weights, options.config}));
  schema::ProgramT program = portableProgram(unit, lowered);
  if (!generatesCode)
    return emitStage(orThrow(pipeline::printStage(*lowered.graph, stageNamed(options.stage), target,
                                                  lowered.program)),
                     output);
  listLoads(unit.script(), selected, /*keepsPaths=*/target.cpuTarget == "native", program);
  if (!options.weights.empty())
    program.embedded->file = options.weights.filename();
  if (options.makesProgram)
    writeTrainer(*lowered.graph, program, target, output, log);
  else
    writeLibrary(lowered, program, target, output, log);
  return "";
}

std::string exportToPyTorch(CompilationUnit &unit, const std::string &model, const fs::path &output,
                            const Log &log) {
  const LoweredProgram &lowered = unit.lowerModel(model, log);
  if (!lowered.canInfer)
    rt::fail("nothing tells the shape of the input of `{}`: train it, or `infer` with it",
             lowered.program.model);
  std::string program = orThrow(python::exportToPyTorch(
      *lowered.graph, lowered.program, rt::streamKey(lowered.seed, rt::Stream::Evaluation)));
  if (!output.empty()) {
    guardAllInputs(unit).check(output);
    rt::writeFile(output, program);
  }
  return program;
}

} // namespace voltaic::driver
