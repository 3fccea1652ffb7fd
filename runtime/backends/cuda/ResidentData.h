#pragma once

#include "runtime/backends/cuda/GpuBackend.h"
#include "runtime/data/Data.h"

namespace voltaic::rt::cuda {

/// Copies of a dataset's arrays on the GPU, in the types that they are stored in, where they fit.
class ResidentData {
public:
  explicit ResidentData(GpuBackend &backend) : backend(backend) {}

  /// Copies all the arrays of `rows`, or none. Adding the same rows again does nothing.
  void add(const std::shared_ptr<const Rows> &rows);

  /// All that were added, whether they fitted or not.
  const std::vector<std::shared_ptr<const Rows>> &sources() const { return added; }
  bool holds(const Rows &rows) const { return blocks.contains(&rows); }
  bool holdsAll() const { return blocks.size() == added.size(); }
  /// For an array of rows that it holds.
  Address addressOf(const Array &array) const { return addresses.at(&array); }

private:
  GpuBackend &backend;
  std::vector<std::shared_ptr<const Rows>> added;
  std::map<const Rows *, DeviceMemory> blocks;
  std::map<const Array *, Address> addresses;
};

} // namespace voltaic::rt::cuda
