#include "test/standin/driver/Launch.h"

#include "test/standin/Failure.h"
#include "test/standin/driver/Counts.h"
#include "test/standin/driver/Defect.h"

#include <cstring>

namespace voltaic::standin {
namespace {

const void *pointerAt(const std::byte *bytes) {
  const void *pointer = nullptr;
  std::memcpy(static_cast<void *>(&pointer), bytes, sizeof pointer);
  return pointer;
}

void checkGrid(const Function &function, const Grid &grid) {
  const Kernel &kernel = *function.kernel;
  if (grid.blocks == 0 || grid.blocks > card::kMaxBlocks)
    fail(kInvalidValue, "`{}` cannot have {} blocks", kernel.name(), grid.blocks);
  if (grid.threads == 0 || grid.threads > card::kMaxThreads)
    fail(kInvalidValue, "`{}` cannot have {} threads in a block", kernel.name(), grid.threads);
  if (kernel.mostThreads() != 0 && grid.threads > kernel.mostThreads())
    fail(kInvalidValue, "`{}` has {} threads in a block, but its __launch_bounds__ allow {}",
         kernel.name(), grid.threads, kernel.mostThreads());
  if (grid.sharedBytes > function.mostSharedBytes)
    fail(kInvalidValue, "`{}` has {} bytes of shared memory, but its attribute allows {}",
         kernel.name(), grid.sharedBytes, function.mostSharedBytes);
}

} // namespace

Launch::Launch(const Function &function, const rt::cuda::KernelNode &request)
    : function(function), grid{request.blocks[0], request.threads[0], request.sharedBytes} {
  for (const int axis : {1, 2})
    if (request.blocks[axis] != 1 || request.threads[axis] != 1)
      fail(kNotSupported, "the stand-in runs only launches of one dimension");
  if (request.packedArguments || request.libraryKernel)
    fail(kNotSupported, "the stand-in takes only a function and a list of arguments");
  checkGrid(function, grid);

  for (const Parameter &parameter : function.kernel->parameters()) {
    const size_t index = arguments.size();
    if (!request.arguments || !request.arguments[index])
      fail(kInvalidValue, "argument {} of `{}` is missing", index, function.kernel->name());
    // The sanitizer sees to it that the caller's value is this long.
    std::memcpy(arguments.emplace_back(parameter.bytes).data(), request.arguments[index],
                parameter.bytes);
  }
}

void Launch::addUses(const Memory &memory, std::set<const void *> &uses) const {
  uses.insert(function.module.lock().get());
  // Any word of a struct may be a pointer.
  for (const std::vector<std::byte> &argument : arguments)
    for (size_t end = sizeof(void *); end <= argument.size(); end += sizeof(void *))
      uses.insert(memory.find(pointerAt(&argument[end - sizeof(void *)])));
}

void Launch::run(const Memory &memory) const {
  if (function.module.expired())
    fail(kLaunchFailed, "a graph runs a kernel whose module was unloaded");

  Kernel &kernel = *function.kernel;
  std::vector<void *> values;
  for (const std::vector<std::byte> &argument : arguments) {
    if (kernel.parameters()[values.size()].isPointer)
      if (const void *pointer = pointerAt(argument.data()); pointer && !memory.find(pointer))
        fail(kIllegalAddress, "argument {} of `{}` is {}, which is in no device or pinned memory",
             values.size(), kernel.name(), pointer);
    values.push_back(const_cast<std::byte *>(argument.data()));
  }
  ++counts().kernelsRun;
  runWithDefect(kernel, grid, values.data(), memory);
}

} // namespace voltaic::standin
