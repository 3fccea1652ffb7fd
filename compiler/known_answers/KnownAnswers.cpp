#include "compiler/known_answers/KnownAnswers.h"

#include "compiler/ir/Entries.h"
#include "compiler/known_answers/Embedded.h"
#include "compiler/pipeline/Compile.h"
#include "compiler/pipeline/Manifest.h"
#include "compiler/reference/Interpreter.h"
#include "compiler/target/cuda/Emit.h"
#include "compiler/transforms/Passes.h"
#include "runtime/abi/KnownAnswers.h"

#include <llvm/Support/xxhash.h>
#include <mlir/Parser/Parser.h>
#include <mlir/Pass/PassManager.h>

#include <bit>
#include <random>

using namespace mlir;

namespace voltaic::pipeline {
namespace {

using Words = std::vector<uint32_t>;

/// The kernels are planned for a GPU with one multiprocessor, whatever the real one has. Small
/// tensors then get the tiles of large ones, and every architecture gets the same kernels.
cuda::GpuTarget smallGpu(int architecture) {
  cuda::GpuTarget gpuTarget = cuda::GpuTarget::typicalOf(kDefaultCudaArchitecture);
  gpuTarget.architecture = architecture;
  gpuTarget.multiprocessors = 1;
  // Int8 products then wait for their factors, so they take the largest tile that they can fill.
  gpuTarget.int8ProductsInCycle *= 4;
  // A few hundred keys then come in strips.
  gpuTarget.regionBytes = 16 << 10;
  // A few hundred rows of logits then come in pieces. Misses cost nothing, so no other tensor does.
  gpuTarget.cacheBytes = 64 << 10;
  gpuTarget.dramBytesInSecond = std::numeric_limits<double>::infinity();
  return gpuTarget;
}

/// The values at which processors and compilers tend to disagree.
Words edgeValues(bool areFloats) {
  using Float = std::numeric_limits<float>;
  Words words{areFloats ? std::bit_cast<uint32_t>(Float::quiet_NaN()) : 0x80000000};
  if (!areFloats) {
    for (uint32_t size : {0, 1, 2, 31, 32, 33, 46341, (1 << 24) + 1, (1 << 24) + 3, INT32_MAX})
      words.insert(words.end(), {size, -size});
    return words;
  }
  for (float size : {0.0F, Float::denorm_min(), Float::min() / 2, Float::min(), 1e-20F, 0.5F, 1.0F,
                     1 + Float::epsilon(), 1.5F, 2.5F, 87.4F, 88.8F, 0x1p24F, 0x1p31F, 1e20F,
                     Float::max(), Float::infinity()})
    words.insert(words.end(), {std::bit_cast<uint32_t>(size), std::bit_cast<uint32_t>(-size)});
  return words;
}

/// The values that fill an argument, repeated as often as needed. The patterns of neighbouring
/// arguments differ in length by one, so every pair of their values occurs.
Words patternOf(func::FuncOp entry, unsigned port, std::mt19937 &random) {
  constexpr size_t kShortestWithEdges = 49;
  constexpr size_t kShortest = 149;
  if (auto given = entry.getArgAttrOfType<DenseI32ArrayAttr>(port, "trial.values"))
    return {given.asArrayRef().begin(), given.asArrayRef().end()};
  bool areFloats = vt::elementOf(entry.getArgument(port)).isF32();
  bool hasEdges = entry->hasAttr("trial.edges");
  Words words = hasEdges ? edgeValues(areFloats) : Words();
  while (words.size() < (hasEdges ? kShortestWithEdges : kShortest) + port) {
    auto word = static_cast<uint32_t>(random());
    float value = static_cast<float>(word >> 8) * 0x1p-23F - 1;
    words.push_back(areFloats ? std::bit_cast<uint32_t>(value) : word);
  }
  return words;
}

/// Makes a result of every value that nothing uses, and names its port after the op.
void addPorts(func::FuncOp entry) {
  Builder builder(entry);
  Operation *end = entry.front().getTerminator();
  SmallVector<DictionaryAttr> attributes;
  for (Operation &op : entry.front())
    for (Value value : op.getResults())
      if (value.use_empty()) {
        end->insertOperands(end->getNumOperands(), value);
        attributes.push_back(vt::portAttributes(entry.getContext(), schema::Role::Prediction,
                                                op.getName().stripDialect()));
      }
  entry.setType(builder.getFunctionType(entry.getArgumentTypes(), end->getOperandTypes()));
  entry.setAllResultAttrs(attributes);
  for (unsigned port : llvm::seq(entry.getNumArguments()))
    entry.setArgAttr(port, vt::kPortAttr,
                     vt::PortAttr::get(entry.getContext(), schema::Role::Input, ""));
}

std::unique_ptr<schema::TrialT> makeTrial(func::FuncOp entry) {
  auto trial = std::make_unique<schema::TrialT>();
  std::mt19937 random; // NOLINT(bugprone-random-generator-seed): compiling must repeat.
  std::vector<reference::Tensor> arguments;
  for (BlockArgument argument : entry.getArguments()) {
    Words &pattern = trial->inputs.emplace_back(std::make_unique<schema::PatternT>())->words;
    pattern = patternOf(entry, argument.getArgNumber(), random);
    size_t count = vt::typeOf(argument).getNumElements();
    pattern.resize(std::min(pattern.size(), count));
    arguments.push_back(
        reference::Tensor::fromBits(argument.getType(), schema::repeatPattern(pattern, count)));
  }
  for (const reference::Tensor &result : llvm::cantFail(reference::run(entry, arguments))) {
    Words words = result.toBits();
    if (result.type.getElementType().isF32())
      schema::equateNans(words);
    trial->digests.push_back(llvm::xxh3_64bits(
        {reinterpret_cast<const uint8_t *>(words.data()), words.size() * sizeof(uint32_t)}));
  }
  return trial;
}

} // namespace

std::string_view knownAnswerSource() { return embedded::KnownAnswers; }

llvm::Expected<std::string> compileKnownAnswers(int architecture, std::string_view source) {
  std::unique_ptr<MLIRContext> context = makeContext();
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(source, context.get());
  if (!module)
    llvm::reportFatalInternalError("the known-answer program does not parse");
  schema::KnownAnswersT known;
  for (func::FuncOp entry : module->getOps<func::FuncOp>()) {
    addPorts(entry);
    known.trials.push_back(makeTrial(entry));
  }

  // Nothing is simplified, so that each op reaches a kernel as it is written.
  PassManager passes(context.get());
  passes.addPass(vt::createExpandSpreadsPass());
  passes.addPass(vt::createExpandMathPass());
  passes.addPass(vt::createCsePass());
  passes.addPass(vt::createDcePass());
  const cuda::GpuTarget gpu = smallGpu(architecture);
  if (failed(passes.run(*module)) || failed(cuda::plan(*module, gpu)))
    llvm::reportFatalInternalError("the known-answer program does not compile");
  cuda::EmittedCode code = cuda::emitKernels(*module, gpu);
  known.program = std::make_unique<schema::ManifestT>();
  describeInterface(*module, *known.program);
  if (llvm::Error error = addGpuCode(std::move(code), *known.program))
    return std::move(error);
  return schema::packKnownAnswers(known);
}

} // namespace voltaic::pipeline
