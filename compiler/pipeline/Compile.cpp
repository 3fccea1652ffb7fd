#include "compiler/pipeline/Compile.h"

#include "compiler/autograd/Passes.h"
#include "compiler/pipeline/Link.h"
#include "compiler/pipeline/Manifest.h"
#include "compiler/pipeline/MemoryBudget.h"
#include "compiler/pipeline/Sizes.h"
#include "compiler/schedule/OneDnn.h"
#include "compiler/schedule/Passes.h"
#include "compiler/target/cpu/Emit.h"
#include "compiler/target/cpu/Machine.h"
#include "compiler/target/cuda/Emit.h"
#include "compiler/target/cuda/Nvrtc.h"
#include "compiler/transforms/Passes.h"

#include <llvm/ADT/StringExtras.h>
#include <llvm/Support/Path.h>

#include <future>

using namespace mlir;

namespace voltaic::pipeline {
namespace {

using Module = OwningOpRef<ModuleOp>;

/// Turns the first error that MLIR reports into one line for the user.
class FirstError : ScopedDiagnosticHandler {
public:
  explicit FirstError(MLIRContext *context) : ScopedDiagnosticHandler(context) {
    setHandler([this](Diagnostic &diagnostic) {
      if (!message.empty() || diagnostic.getSeverity() != DiagnosticSeverity::Error)
        return;
      if (auto place = diagnostic.getLocation()->findInstanceOf<FileLineColLoc>())
        message = fmt::format("{}:{}:{}: ", place.getFilename().str(), place.getLine(),
                              place.getColumn());
      message += diagnostic.str();
    });
  }

  llvm::Error take() const { return llvm::createStringError(message); }

private:
  std::string message;
};

LogicalResult runPasses(ModuleOp module, function_ref<void(OpPassManager &)> addPasses) {
  PassManager passes(module.getContext());
  addPasses(passes);
  return passes.run(module);
}

/// A copy of `graph` after the target-independent stages, up to `last`. Null after an error.
Module optimize(ModuleOp graph, Stage last) {
  Module module = graph.clone();
  PassManager passes(graph.getContext());
  if (last >= Stage::Grad)
    vt::addDifferentiationPasses(passes);
  if (last >= Stage::Opt)
    vt::addOptimizationPasses(passes);
  return succeeded(passes.run(*module)) ? std::move(module) : nullptr;
}

/// The optimised graph with all the entries of an artifact. Every back end starts from this.
Module prepare(ModuleOp graph, const schema::ProgramT &program,
               tiling::Strategies *sharding = nullptr) {
  Module module = optimize(graph, Stage::Opt);
  if (!module || failed(checkSums(*module)))
    return nullptr;
  completeEntryPoints(*module);
  FailureOr<tiling::Strategies> strategies = shardTraining(*module, program);
  if (failed(strategies))
    return nullptr;
  if (sharding)
    *sharding = std::move(*strategies);
  return module;
}

llvm::Expected<std::vector<schedule::Target>> targetsOf(const Options &options) {
  auto targets = cpu::selectTargets(options.cpuTarget);
  if (targets)
    for (schedule::Target &target : *targets)
      if (target.name == options.tunedVariant)
        target.tactics = options.tactics;
  return targets;
}

/// After an error, the plan's module is null.
Plan planFor(ModuleOp optimized, const schema::ProgramT &program, const schedule::Target &target,
             schema::Kernels kernels) {
  Module module = optimized.clone();
  if (kernels == schema::Kernels::OneDnn)
    schedule::requestLibraryCalls(*module);
  FailureOr<tiling::Strategies> strategies = applyCpuBudget(*module, program, target);
  auto addPasses = [&](OpPassManager &passes) { schedule::addPlanningPasses(passes, target); };
  if (failed(strategies) || failed(runPasses(*module, addPasses)) ||
      failed(checkSizes(*module, kCpuLimit)))
    return {nullptr, target, {}};
  return {std::move(module), target, std::move(*strategies)};
}

std::optional<cuda::GpuTarget> gpuTargetOf(const Options &options) {
  if (options.cudaArchitecture == 0)
    return std::nullopt;
  cuda::GpuTarget gpuTarget = cuda::GpuTarget::typicalOf(options.cudaArchitecture);
  gpuTarget.freeBytes = options.gpuFreeBytes;
  return gpuTarget;
}

/// After an error, the plan's module is null.
GpuPlan planFor(ModuleOp optimized, const schema::ProgramT &program,
                const cuda::GpuTarget &gpuTarget) {
  Module module = optimized.clone();
  FailureOr<tiling::Strategies> strategies = applyGpuBudget(*module, program, gpuTarget);
  if (failed(strategies) || failed(cuda::plan(*module, gpuTarget)) ||
      failed(checkSizes(*module, kGpuLimit)))
    return {nullptr, gpuTarget, {}};
  return {std::move(module), gpuTarget, std::move(*strategies)};
}

std::optional<cuda::EmittedCode> emitCuda(ModuleOp optimized, const schema::ProgramT &program,
                                          const cuda::GpuTarget &gpuTarget) {
  Module module = planFor(optimized, program, gpuTarget).module;
  return module ? std::optional(cuda::emitKernels(*module, gpuTarget)) : std::nullopt;
}

std::string print(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  module.print(stream);
  return text;
}

llvm::Expected<std::string> printGpuStage(ModuleOp graph, const schema::ProgramT &program,
                                          Stage stage, int architecture) {
  auto planned = planForGpu(graph, architecture, program);
  if (!planned)
    return planned.takeError();
  if (stage == Stage::GpuSchedule)
    return print(*planned->module);
  std::string source = cuda::emitKernels(*planned->module, planned->target).source;
  if (stage == Stage::Cuda)
    return source;
  auto ptx = cuda::compileToPtx(source, architecture);
  if (!ptx)
    return ptx.takeError();
  return std::move(ptx->text);
}

schema::VariantT &addVariant(ModuleOp planned, const schedule::Target &target,
                             schema::ManifestT &manifest) {
  if (manifest.variants.empty())
    describeInterface(planned, manifest);
  auto &variant = *manifest.variants.emplace_back(std::make_unique<schema::VariantT>());
  variant.name = target.name;
  variant.cpu_features = target.features;
  variant.state_bytes = planned->getAttrOfType<IntegerAttr>(vt::kStateBytesAttr).getInt();
  variant.arena_bytes = planned->getAttrOfType<IntegerAttr>(vt::kArenaBytesAttr).getInt();
  variant.spare_bytes = spareBytesOf(planned, *manifest.program);
  describeStateLayouts(planned, variant);
  return variant;
}

void describeCode(const cpu::EmittedCode &code, schema::VariantT &variant) {
  variant.scratch_bytes = code.scratchBytes;
  for (const cpu::LaunchSite &site : code.launches) {
    auto &launch = *variant.launches.emplace_back(std::make_unique<schema::LaunchT>());
    launch.entry = site.entry;
    launch.kernel = site.kernel;
    launch.flops = site.flops;
    launch.traffic = site.traffic;
    if (site.libraryCall)
      launch.onednn = std::make_unique<schema::OneDnnCallT>(*site.libraryCall);
    if (auto place = LocationAttr(site.location).findInstanceOf<FileLineColLoc>()) {
      launch.file = llvm::sys::path::filename(place.getFilename()).str();
      launch.line = place.getLine();
    }
  }
}

schema::ManifestT startManifest(ModuleOp graph, const schema::ProgramT &program) {
  schema::ManifestT manifest;
  manifest.compiler_version = VOLTAIC_VERSION;
  manifest.graph_hash = hashGraph(graph);
  if (program.training)
    manifest.abi1_graph_hash = hashGraphAsAbi1(graph);
  manifest.program = std::make_unique<schema::ProgramT>(program);
  return manifest;
}

using PendingObjects = std::future<std::vector<std::string>>;

/// Lowers `kernels` now, and leaves the slow part, in LLVM, to other threads.
FailureOr<PendingObjects> startCodeGeneration(ModuleOp kernels, const schedule::Target &target) {
  struct Job {
    llvm::LLVMContext context;
    std::unique_ptr<llvm::Module> module;
  };
  auto job = std::make_unique<Job>();
  job->module = cpu::lowerToLlvm(kernels, job->context);
  if (!job->module)
    return failure();
  return std::async(std::launch::async, [job = std::move(job), target] {
    return cpu::generateObjects(*job->module, target);
  });
}

} // namespace

std::unique_ptr<MLIRContext> makeContext() {
  DialectRegistry registry;
  registry.insert<vt::VtDialect>();
  cpu::registerDialects(registry);
  cpu::registerTranslations(registry);
  auto context = std::make_unique<MLIRContext>(registry, MLIRContext::Threading::DISABLED);
  context->loadAllAvailableDialects();
  context->printOpOnDiagnostic(false);
  return context;
}

llvm::Expected<Artifact> compileVariants(ModuleOp graph, const schema::ProgramT &program,
                                         ArrayRef<schedule::Target> targets,
                                         const std::optional<cuda::GpuTarget> &gpuTarget,
                                         schema::Kernels kernels, std::string_view knownAnswers) {
  FirstError error(graph.getContext());
  Module optimized = prepare(graph, program);
  if (!optimized)
    return error.take();

  Artifact artifact{{}, startManifest(graph, program)};
  artifact.manifest.kernels = kernels;
  std::vector<PendingObjects> pending;
  for (const schedule::Target &target : targets) {
    Module module = planFor(*optimized, program, target, kernels).module;
    if (!module)
      return error.take();
    schema::VariantT &variant = addVariant(*module, target, artifact.manifest);
    describeCode(cpu::emitKernels(*module, target), variant);
    auto object = startCodeGeneration(*module, target);
    if (failed(object))
      return error.take();
    pending.push_back(std::move(*object));
  }

  // NVRTC runs here, while LLVM's threads are still generating the CPU's code.
  if (gpuTarget) {
    auto code = emitCuda(*optimized, program, *gpuTarget);
    if (!code)
      return error.take();
    if (llvm::Error failure = addGpuCode(std::move(*code), artifact.manifest))
      return std::move(failure);
    artifact.manifest.gpu->known_answers.assign(knownAnswers.begin(), knownAnswers.end());
  }

  std::vector<std::string> objects{
      buildLibraryObject(targets, artifact.manifest.entries.size(), serialize(artifact.manifest))};
  for (PendingObjects &parts : pending)
    llvm::append_range(objects, parts.get());
  if (llvm::Error failure = linkSharedObject(objects).moveInto(artifact.sharedObject))
    return std::move(failure);
  return artifact;
}

llvm::Expected<Artifact> compile(ModuleOp graph, const schema::ProgramT &program,
                                 const Options &options) {
  auto targets = targetsOf(options);
  if (!targets)
    return targets.takeError();
  return compileVariants(graph, program, *targets, gpuTargetOf(options), options.kernels,
                         options.knownAnswers);
}

llvm::Expected<schema::ManifestT> describe(ModuleOp graph, const schema::ProgramT &program,
                                           const Options &options) {
  auto targets = cpu::selectTargets(options.cpuTarget);
  if (!targets)
    return targets.takeError();
  FirstError error(graph.getContext());
  Module optimized = prepare(graph, program);
  if (!optimized)
    return error.take();
  schema::ManifestT manifest = startManifest(graph, program);
  for (const schedule::Target &target : *targets) {
    Module planned = planFor(*optimized, program, target, options.kernels).module;
    if (!planned)
      return error.take();
    addVariant(*planned, target, manifest);
  }
  if (auto gpuTarget = gpuTargetOf(options)) {
    auto code = emitCuda(*optimized, program, *gpuTarget);
    if (!code)
      return error.take();
    manifest.gpu = std::move(code->description);
  }
  return manifest;
}

llvm::Expected<Module> differentiate(ModuleOp graph) {
  FirstError error(graph.getContext());
  Module module = optimize(graph, Stage::Grad);
  if (!module)
    return error.take();
  return module;
}

llvm::Expected<Plan> planForCpu(ModuleOp graph, const Options &options,
                                const schema::ProgramT &program) {
  auto targets = targetsOf(options);
  if (!targets)
    return targets.takeError();
  auto tuned = std::ranges::find(*targets, options.tunedVariant, &schedule::Target::name);
  const schedule::Target &target = tuned == targets->end() ? targets->back() : *tuned;
  FirstError error(graph.getContext());
  tiling::Strategies sharding;
  Module optimized = prepare(graph, program, &sharding);
  if (!optimized)
    return error.take();
  Plan planned = planFor(*optimized, program, target, options.kernels);
  if (!planned.module)
    return error.take();
  for (const auto &[entry, axes] : sharding)
    planned.strategies[entry].insert(planned.strategies[entry].begin(), axes.begin(), axes.end());
  return planned;
}

llvm::Expected<GpuPlan> planForGpu(ModuleOp graph, int architecture,
                                   const schema::ProgramT &program) {
  FirstError error(graph.getContext());
  tiling::Strategies sharding;
  Module optimized = prepare(graph, program, &sharding);
  if (!optimized)
    return error.take();
  GpuPlan planned = planFor(*optimized, program, cuda::GpuTarget::typicalOf(architecture));
  if (!planned.module)
    return error.take();
  for (const auto &[entry, axes] : sharding)
    planned.strategies[entry].insert(planned.strategies[entry].begin(), axes.begin(), axes.end());
  return planned;
}

llvm::Expected<std::string> printStage(ModuleOp graph, Stage stage, const Options &options,
                                       const schema::ProgramT &program) {
  if (stage >= Stage::GpuSchedule)
    return printGpuStage(graph, program, stage,
                         options.cudaArchitecture != 0 ? options.cudaArchitecture
                                                       : kDefaultCudaArchitecture);
  FirstError error(graph.getContext());
  if (stage < Stage::Schedule) {
    Module module = optimize(graph, stage);
    if (!module)
      return error.take();
    return print(*module);
  }
  auto planned = planForCpu(graph, options, program);
  if (!planned)
    return planned.takeError();
  auto &[module, target, strategies] = *planned;
  if (stage >= Stage::Kernels)
    cpu::emitKernels(*module, target);
  if (stage <= Stage::Kernels)
    return print(*module);
  llvm::LLVMContext context;
  std::unique_ptr<llvm::Module> lowered = cpu::lowerToLlvm(*module, context);
  if (!lowered)
    return error.take();
  return cpu::generateCode(*lowered, target,
                           stage == Stage::Llvm ? cpu::Output::LlvmIr : cpu::Output::Assembly);
}

llvm::Expected<std::string> resolveTarget(const Options &options) {
  auto targets = cpu::selectTargets(options.cpuTarget);
  if (!targets)
    return targets.takeError();
  return llvm::join(llvm::map_range(*targets, [](const schedule::Target &one) { return one.name; }),
                    "+");
}

} // namespace voltaic::pipeline
