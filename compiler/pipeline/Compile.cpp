#include "compiler/pipeline/Compile.h"

#include "compiler/autograd/Passes.h"
#include "compiler/pipeline/CodeGenerator.h"
#include "compiler/pipeline/Link.h"
#include "compiler/pipeline/Manifest.h"
#include "compiler/pipeline/MemoryBudget.h"
#include "compiler/pipeline/Places.h"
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
#include <mlir/IR/Verifier.h>

using namespace mlir;

namespace voltaic::pipeline {
namespace {

using Module = OwningOpRef<ModuleOp>;

/// Turns the first error that MLIR reports into one line for the user.
class FirstError : ScopedDiagnosticHandler {
public:
  explicit FirstError(MLIRContext *context, const Places *places = nullptr)
      : ScopedDiagnosticHandler(context) {
    setHandler([this, places](Diagnostic &diagnostic) {
      if (!message.empty() || diagnostic.getSeverity() != DiagnosticSeverity::Error)
        return;
      Location location = diagnostic.getLocation();
      if (auto place =
              (places ? places->resolve(location) : location)->findInstanceOf<FileLineColLoc>())
        message = fmt::format("{}:{}:{}: ", place.getFilename().str(), place.getLine(),
                              place.getColumn());
      message += diagnostic.str();
    });
  }

  llvm::Error take() const { return llvm::createStringError(message); }

private:
  std::string message;
};

/// Verifying after each pass would add a third to their time, so only a finished plan is verified.
LogicalResult runPasses(ModuleOp module, function_ref<void(OpPassManager &)> addPasses) {
  PassManager passes(module.getContext());
  passes.enableVerifier(false);
  addPasses(passes);
  return passes.run(module);
}

/// Runs the target-independent stages, up to `last`. Returns null after an error.
Module optimize(Module module, Stage last) {
  auto addPasses = [&](OpPassManager &passes) {
    if (last >= Stage::Grad)
      vt::addDifferentiationPasses(passes);
    if (last >= Stage::Opt)
      vt::addOptimizationPasses(passes);
  };
  return succeeded(runPasses(*module, addPasses)) ? std::move(module) : nullptr;
}

/// The optimised graph with all the entries of an artifact. Every back end starts from this.
Module prepare(Module graph, const schema::ProgramT &program,
               tiling::Strategies *sharding = nullptr) {
  Module module = optimize(std::move(graph), Stage::Opt);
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

Module prepare(ModuleOp graph, const schema::ProgramT &program,
               tiling::Strategies *sharding = nullptr) {
  return prepare(Module(graph.clone()), program, sharding);
}

llvm::Expected<std::vector<schedule::Target>> targetsOf(ModuleOp graph, const Options &options) {
  auto targets = cpu::selectTargets(options.cpuTarget, graph);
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

void identify(ModuleOp graph, schema::ManifestT &manifest) {
  manifest.compiler_version = VOLTAIC_VERSION;
  manifest.graph_hash = hashGraph(graph);
  if (manifest.program->training)
    manifest.abi1_graph_hash = hashGraphAsAbi1(graph);
}

/// All of a program that decides its code. The passes see no more, so the key cannot miss anything.
schema::ProgramT planningInputsOf(const schema::ProgramT &program) {
  schema::ProgramT inputs;
  inputs.memory = program.memory;
  inputs.ranks = program.ranks;
  if (program.training) {
    inputs.training = std::make_unique<schema::TrainingT>();
    inputs.training->accumulation = program.training->accumulation;
    inputs.training->patience = program.training->patience > 0;
  }
  return inputs;
}

llvm::Expected<UnlinkedCode> generate(ModuleOp graph, const schema::ProgramT &program,
                                      ArrayRef<schedule::Target> targets,
                                      const std::optional<cuda::GpuTarget> &gpuTarget,
                                      const Options &options) {
  CodeGenerator generator(options);
  const Places places(graph);
  FirstError error(graph.getContext(), &places);
  const schema::ProgramT inputs = planningInputsOf(program);
  Module optimized = prepare(places.numberedCopy(), inputs);
  if (!optimized)
    return error.take();

  schema::ManifestT manifest;
  manifest.kernels = options.kernels;
  manifest.program = std::make_unique<schema::ProgramT>(inputs);
  for (const schedule::Target &target : targets) {
    Module module = planFor(*optimized, inputs, target, options.kernels).module;
    if (!module || failed(verify(*module)))
      return error.take();
    schema::VariantT &variant = addVariant(*module, target, manifest);
    describeCode(cpu::emitKernels(*module, target), variant);
    generator.startObjects(*module, target);
  }
  if (gpuTarget) {
    auto code = emitCuda(*optimized, inputs, *gpuTarget);
    if (!code)
      return error.take();
    manifest.gpu = std::move(code->description);
    if (llvm::Error failure =
            generator.startPtx(code->source, static_cast<int>(manifest.gpu->architecture)))
      return std::move(failure);
  }
  // This is left until the other threads have work.
  identify(graph, manifest);

  auto generated = generator.finish();
  if (!generated)
    return generated.takeError();
  if (gpuTarget) {
    manifest.gpu->ptx = std::move(generated->ptx);
    manifest.gpu->cuda_version = llvm::cantFail(cuda::nvrtcVersion());
  }
  return UnlinkedCode(std::move(manifest), generated->objects);
}

/// Gives the code the description of the script at hand, and links the two.
llvm::Expected<Artifact> complete(UnlinkedCode code, ModuleOp graph,
                                  const schema::ProgramT &program,
                                  ArrayRef<schedule::Target> targets,
                                  std::string_view knownAnswers) {
  code.manifest.program = std::make_unique<schema::ProgramT>(program);
  Places(graph).resolve(code.manifest);
  if (code.manifest.gpu)
    code.manifest.gpu->known_answers.assign(knownAnswers.begin(), knownAnswers.end());
  auto library = linkLibrary(code, targets);
  if (!library)
    return library.takeError();
  return Artifact{std::move(*library), std::move(code.manifest)};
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
                                         const std::optional<cuda::GpuTarget> &gpuTarget) {
  auto code = generate(graph, program, targets, gpuTarget, {});
  if (!code)
    return code.takeError();
  return complete(std::move(*code), graph, program, targets, {});
}

llvm::Expected<Artifact> compile(ModuleOp graph, const schema::ProgramT &program,
                                 const Options &options) {
  auto targets = targetsOf(graph, options);
  if (!targets)
    return targets.takeError();
  // Embedded weights would fill the cache with copies that are hardly ever used again.
  CodeCache *cache = program.embedded ? nullptr : options.cache;
  std::string key;
  if (cache) {
    if (llvm::Error failure = libraryKey(graph, program, options).moveInto(key))
      return std::move(failure);
    if (std::optional<std::string> packed = cache->find(key))
      return complete(UnlinkedCode(*packed), graph, program, *targets, options.knownAnswers);
  }
  auto code = generate(graph, program, *targets, gpuTargetOf(options), options);
  if (!code)
    return code.takeError();
  if (cache)
    cache->keep(key, code->pack());
  return complete(std::move(*code), graph, program, *targets, options.knownAnswers);
}

llvm::Expected<std::string> libraryKey(ModuleOp graph, const schema::ProgramT &program,
                                       const Options &options) {
  auto targets = targetsOf(graph, options);
  if (!targets)
    return targets.takeError();
  auto nvrtc = identifyNvrtc(options.cudaArchitecture);
  if (!nvrtc)
    return nvrtc.takeError();
  schema::ManifestT wanted;
  wanted.kernels = options.kernels;
  wanted.program = std::make_unique<schema::ProgramT>(planningInputsOf(program));
  std::string key = fmt::format("library {} {} {} {}", hashGraph(graph, HashScope::Library),
                                digest(serialize(wanted)), *nvrtc, options.gpuFreeBytes);
  for (const schedule::Target &target : *targets)
    key += fmt::format(" {} {} {}", target.name, target.tuneCpu, llvm::toHex(target.tactics));
  return key;
}

llvm::Expected<std::string> identifyNvrtc(int architecture) {
  if (architecture == 0)
    return "";
  // The PTX of an empty source names the architecture, and NVRTC's version and build.
  auto ptx = cuda::compileToPtx("", architecture);
  if (!ptx)
    return ptx.takeError();
  return std::move(ptx->text);
}

llvm::Expected<schema::ManifestT> describe(ModuleOp graph, const schema::ProgramT &program,
                                           const Options &options) {
  auto targets = cpu::selectTargets(options.cpuTarget, graph);
  if (!targets)
    return targets.takeError();
  // The variants differ only in their layouts and tiles, which may decide whether a budget is met.
  if (program.memory == 0)
    targets->resize(1);
  FirstError error(graph.getContext());
  Module optimized = prepare(graph, program);
  if (!optimized)
    return error.take();
  schema::ManifestT manifest;
  manifest.program = std::make_unique<schema::ProgramT>(program);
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
  Module module = optimize(graph.clone(), Stage::Grad);
  if (!module)
    return error.take();
  return module;
}

llvm::Expected<Plan> planForCpu(ModuleOp graph, const Options &options,
                                const schema::ProgramT &program) {
  auto targets = targetsOf(graph, options);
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
    Module module = optimize(graph.clone(), stage);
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

llvm::Expected<std::string> resolveTarget(ModuleOp graph, const Options &options) {
  auto targets = cpu::selectTargets(options.cpuTarget, graph);
  if (!targets)
    return targets.takeError();
  return llvm::join(llvm::map_range(*targets, [](const schedule::Target &one) { return one.name; }),
                    "+");
}

} // namespace voltaic::pipeline
