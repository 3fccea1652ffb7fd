// Describes what a model takes and gives, and checks a caller's arrays against that.
#pragma once

#include "runtime/c/voltaic.h"
#include "runtime/data/Data.h"
#include "runtime/exec/Artifact.h"

#include <deque>

namespace voltaic::api {

/// A caller's arguments, not yet checked.
struct Batch {
  int64_t rows;
  const voltaic_input_t *inputs;
  size_t inputCount;
  std::optional<voltaic_input_t> target = std::nullopt;
};

class Signature {
public:
  Signature(const rt::Artifact &artifact, std::string device);
  Signature(const Signature &) = delete;

  const voltaic_model_info_t &info() const { return described; }
  const schema::Fields &inputFields() const { return fields; }

  /// Checks the batch, and returns rows that read the caller's memory in place.
  rt::Rows rowsOf(const Batch &batch) const;
  void checkOutputs(int64_t rows, const voltaic_output_t *given, size_t count) const;
  /// Returns the weight of that name, and throws unless `values` has its type and size.
  const schema::StateTensorT &weightFor(std::string_view name, voltaic_input_t values) const;

private:
  voltaic_tensor_t describe(std::string name, schema::DType type, std::span<const int64_t> shape);
  void describePorts(schema::EntryKind kind);

  const schema::ManifestT &manifest;
  std::string device;
  /// These own the strings and lists that `described` points to.
  std::deque<std::string> names;
  std::vector<voltaic_tensor_t> inputs, targets, outputs, weights;
  schema::Fields fields;
  voltaic_model_info_t described{};
};

} // namespace voltaic::api
