// Runs `evaluate` or `infer` once over every row of a split.
#pragma once

#include "runtime/data/Data.h"
#include "runtime/exec/Device.h"

namespace voltaic::rt {

class BatchEntry {
public:
  /// Gets each call in order, after it has run, and the number of its real rows.
  using Take = std::function<void(const Call &, int64_t)>;

  /// `feeder` must outlive it.
  BatchEntry(Feeder &feeder, const EntryKey &full, int64_t seed, Take take);
  BatchEntry(const BatchEntry &) = delete;

  const Call &fullCall() const { return sizes.at(capacity).call; }
  /// Whether the entry can pad a batch. If not, its rows interact, and cannot be deduplicated.
  bool pads() const;

  /// Throws at once if `run` would lack the code for the split's last batch.
  void prepare(const Split &split);
  /// The feeder must have been made for `split`.
  void run(const Split &split, const schema::PreprocessingT &preprocessing);

private:
  /// The entry for batches of one size.
  struct Sized {
    Call call;
    std::unique_ptr<BatchQueue> queue = nullptr;
  };

  Sized &add(Call call);
  Sized &entryFor(int64_t rows);

  Feeder &feeder;
  EntryKey full;
  Key key;
  Take take;
  std::map<int64_t, Sized> sizes;
  int64_t capacity;
};

} // namespace voltaic::rt
