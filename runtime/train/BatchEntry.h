#pragma once

#include "runtime/data/Batches.h"

#include <map>

namespace voltaic::rt {

/// Whether the rows of that entry's batch interact, so that it can take no padding.
bool needsWholeBatches(const Artifact &artifact, std::string_view entry);

/// Runs `evaluate` or `infer` over every member of a split once.
class BatchEntry {
public:
  BatchEntry(Executor &executor, std::string name, int64_t seed);

  const Call &fullCall() const { return calls.at(capacity); }

  /// Throws now if `run` would lack the code for the split's last batch.
  void prepare(const Split &split);
  /// `take` gets each call after it has run, and the number of its real rows.
  void run(const Split &split, const schema::EncodingT &encoding,
           const std::function<void(const Call &, int64_t)> &take);

private:
  Call &callFor(int64_t rows);

  Executor &executor;
  std::string name;
  Key key;
  int64_t capacity;
  std::map<int64_t, Call> calls;
};

} // namespace voltaic::rt
