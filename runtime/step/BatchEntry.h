#pragma once

#include "runtime/data/BatchQueue.h"

#include <map>

namespace voltaic::rt {

/// Runs `evaluate` or `infer` over every member of a split once.
class BatchEntry {
public:
  /// Gets each call in order, after it has run, and the number of its real rows.
  using Take = std::function<void(const Call &, int64_t)>;

  /// `feeder` must outlive it.
  BatchEntry(const Feeder &feeder, const EntryKey &full, int64_t seed, Take take);
  BatchEntry(const BatchEntry &) = delete;

  const Call &fullCall() const { return sizes.at(capacity).call; }
  /// If not, a row's results may depend on its batch, so equal rows cannot be computed once.
  bool pads() const;

  /// Throws now if `run` would lack the code for the split's last batch.
  void prepare(const Split &split);
  /// `split` is one of the feeder's.
  void run(const Split &split, const schema::EncodingT &encoding);

private:
  /// The entry for batches of one size.
  struct Sized {
    Call call;
    std::unique_ptr<BatchQueue> queue = nullptr;
  };

  Sized &add(Call call);
  Sized &entryFor(int64_t rows);

  const Feeder &feeder;
  EntryKey full;
  Key key;
  Take take;
  std::map<int64_t, Sized> sizes;
  int64_t capacity;
};

} // namespace voltaic::rt
