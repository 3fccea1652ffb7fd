#pragma once

#include "runtime/weights/Encoding.h"
#include "runtime/weights/Weights.h"
#include "tools/voltaic/Session.h"

namespace voltaic::driver {

/// The weights of a running script. A tensor that several models share is kept once.
class WeightStore {
public:
  /// Those that have a value, under the names that `lowered` has for them, and their masks.
  rt::Weights weightsOf(const LoweredProgram &lowered) const;
  bool hasAllOf(const LoweredProgram &lowered) const;
  /// What came with the model's latest `train` or `load`.
  rt::SavedEncoding savedEncodingOf(const LoweredProgram &lowered) const;
  /// How to read the model's inputs.
  schema::EncodingT encodingOf(const LoweredProgram &lowered) const;

  void put(const LoweredProgram &lowered, rt::Weights weights, rt::SavedEncoding encoding);

private:
  /// Both by the weight's number in `identities`.
  std::map<int64_t, rt::Tensor> tensors, masks;
  std::map<std::string, rt::SavedEncoding> encodings;
};

/// The tokens that generation starts from. An empty prompt stands for token 0.
std::vector<int32_t> promptTokens(const frontend::Generation &generation,
                                  const schema::EncodingT &encoding,
                                  const schema::DatasetT &dataset);

} // namespace voltaic::driver
