// Keeps a dataset's arrays on the GPU, in the types that they are stored in, wherever they fit.
#pragma once

#include "runtime/backends/cuda/GpuDevice.h"

namespace voltaic::rt::cuda {

class GpuFeeder final : public Feeder {
public:
  GpuFeeder(GpuDevice &gpu, const std::vector<const Split *> &splits);

  bool streams() const override { return blocks.size() != added.size(); }
  /// All rows of the splits, whether they are resident or not.
  const std::vector<std::shared_ptr<const Rows>> &sources() const { return added; }
  bool isResident(const Rows &rows) const { return blocks.contains(&rows); }
  /// The array must belong to resident rows.
  Address addressOf(const Array &array) const { return addresses.at(&array); }

private:
  std::unique_ptr<BatchQueue> makeQueue(Call &call, BatchQueue::Receiver receiver) override;
  /// Uploads either all the arrays of `rows` or none. Adding the same rows again does nothing.
  void add(const std::shared_ptr<const Rows> &rows);

  GpuDevice &gpu;
  std::vector<std::shared_ptr<const Rows>> added;
  std::map<const Rows *, DeviceMemory> blocks;
  std::map<const Array *, Address> addresses;
};

} // namespace voltaic::rt::cuda
