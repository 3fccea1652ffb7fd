// A kernel with its grid and arguments, checked and ready to run.
#pragma once

#include "runtime/backends/cuda/Driver.h"
#include "test/standin/driver/Card.h"
#include "test/standin/driver/Memory.h"
#include "test/standin/kernel/Grid.h"

#include <memory>
#include <set>
#include <vector>

namespace voltaic::standin {

struct Function {
  std::weak_ptr<Module> module;
  Kernel *kernel;
  unsigned mostSharedBytes = card::kDefaultSharedBytes;
};

class Launch {
public:
  /// Copies the values of the arguments.
  Launch(const Function &function, const rt::cuda::KernelNode &request);

  /// Adds the module, and each allocation that an argument points into.
  void addUses(const Memory &memory, std::set<const void *> &uses) const;
  void run(const Memory &memory) const;

private:
  Function function;
  Grid grid;
  std::vector<std::vector<std::byte>> arguments;
};

} // namespace voltaic::standin
