#include "compiler/target/cuda/Emit.h"

#include "compiler/target/cuda/Embedded.h"
#include "compiler/target/cuda/Kernel.h"
#include "compiler/target/cuda/Passes.h"
#include "compiler/target/cuda/Traffic.h"

#include <llvm/Support/Path.h>

using namespace mlir;

namespace voltaic::cuda {
namespace {

using Commands = std::vector<std::unique_ptr<schema::GpuCommandT>>;

std::unique_ptr<schema::GpuArgumentT> describe(const Use &parameter, size_t depth) {
  const View &view = parameter.view;
  auto argument = std::make_unique<schema::GpuArgumentT>();
  argument->space = view.buffer->space;
  argument->port = view.buffer->port;
  argument->offset = view.offset();
  for (int64_t stride : view.iterationStrides)
    argument->strides.push_back(stride * view.buffer->elementBytes());
  argument->strides.resize(depth);
  argument->bytes = view.bytes();
  argument->writes = parameter.isWritten;
  return argument;
}

class Emitter {
public:
  explicit Emitter(const GpuTarget &gpu) : gpu(gpu) {}

  Commands emit(ArrayRef<Task> tasks, size_t depth) {
    Commands commands;
    for (const Task &task : tasks) {
      schema::GpuCommandT &command =
          *commands.emplace_back(std::make_unique<schema::GpuCommandT>());
      command.iterations = task.iterations;
      if (task.isLoop())
        command.body = emit(task.body, depth + 1);
      else
        describeLaunch(task, depth, command);
    }
    return commands;
  }

  std::string source = deviceCode();

private:
  void describeLaunch(const Task &task, size_t depth, schema::GpuCommandT &command) {
    Kernel kernel(task, gpu);
    command.kernel = define(kernel);
    command.blocks = kernel.grid.blocks;
    command.threads = kernel.grid.threads;
    command.shared_bytes = kernel.sharedBytes;
    for (const Use &pointer : kernel.parameters.pointers)
      command.arguments.push_back(describe(pointer, depth));
    Traffic traffic = trafficOf(task);
    command.traffic = traffic.bytes;
    command.flops = traffic.flops;
    if (auto place = task.main().location->findInstanceOf<FileLineColLoc>()) {
      command.file = llvm::sys::path::filename(place.getFilename()).str();
      command.line = place.getLine();
    }
  }

  /// Equal kernels are defined once.
  std::string define(const Kernel &kernel) {
    auto [known, isNew] = names.try_emplace(kernel.stem + kernel.text);
    if (isNew) {
      known->second = fmt::format("{}_{}", kernel.stem, stemCounts[kernel.stem]++);
      source += fmt::format("\nextern \"C\" __global__ void __launch_bounds__({}, {}) {}{}",
                            kernel.grid.threads,
                            std::min(kernel.grid.occupancy, gpu.blocksThatFit(kernel.sharedBytes)),
                            known->second, kernel.text);
    }
    return known->second;
  }

  const GpuTarget &gpu;
  llvm::StringMap<std::string> names;
  llvm::StringMap<int> stemCounts;
};

} // namespace

std::string deviceCode() {
  using namespace embedded;
  return fmt::format("{}\n{}\n{}\n{}\n{}\n{}\n{}\n", Basics, Reduce, Tables, Contract, Quantize,
                     Mma, Feed);
}

void buildProgram(ModuleOp module, Program &program, const GpuTarget &gpu) {
  buildNests(module, program);
  applySplitK(program, gpu);
  alternateDirections(program, gpu);
  placeBuffers(program);
}

EmittedCode emitKernels(ModuleOp module, const GpuTarget &gpu) {
  Program program;
  buildProgram(module, program, gpu);

  auto code = std::make_unique<schema::GpuCodeT>();
  code->architecture = gpu.architecture;
  code->state_bytes = program.stateBytes;
  for (int64_t bytes : program.arenaBytes)
    code->arena_bytes = std::max<uint64_t>(code->arena_bytes, bytes);
  code->constants.resize(program.constants.size() / sizeof(code->constants[0]));
  llvm::copy(program.constants, reinterpret_cast<char *>(code->constants.data()));
  Emitter emitter(gpu);
  for (const std::vector<Task> &entry : program.entries)
    code->entries.emplace_back(std::make_unique<schema::GpuEntryT>())->commands =
        emitter.emit(entry, 0);
  return EmittedCode{std::move(emitter.source), std::move(code), std::move(program.arenaBytes)};
}

} // namespace voltaic::cuda
