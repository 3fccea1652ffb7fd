// In a trained language model, huge activations meet columns of the output layer's weight that are
// nearly constant. Eight bits would lose what varies in those columns, so it is taken out first.
#pragma once

#include "compiler/ir/Ops.h"

namespace voltaic::step {

/// Rewrites the int8 product `x W` as `(x s) ((W - mean) / s) + x mean`, which equals it in real
/// arithmetic. `mean` and the spread `s` are those of each input's weights, and get no gradient.
void standardizeWeight(vt::ContractOp product);

} // namespace voltaic::step
