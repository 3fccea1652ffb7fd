// What the `precision` and `keep_fp32` lines of a script mean for each weight of a model.
#pragma once

#include "compiler/frontend/Members.h"
#include "compiler/frontend/Settings.h"

namespace voltaic::frontend {

struct Int8Request {
  /// The names of the weights whose products may run in int8.
  llvm::StringSet<> weights;
  /// A line that asks for int8, if there is one.
  lang::Span span;
};

/// Also adds the `precision` of each kind of layer to the settings that a run shows.
Int8Request findInt8Request(Interpreter &interpreter, const Members &members,
                            TrainSettings &settings);
/// Warns that the request has had no effect on any of the `products`.
void warnOfIdleRequest(Interpreter &interpreter, const Int8Request &request,
                       llvm::ArrayRef<step::Product> products);

} // namespace voltaic::frontend
