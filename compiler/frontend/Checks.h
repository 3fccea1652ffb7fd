// Checks that run with the step and stop it with a message, which names the row at fault.
#pragma once

#include "compiler/frontend/Interpreter.h"

namespace voltaic::frontend {

/// Stops the run where `flags` hold, with a message such as "`what` at net.vt:3:5 `problem`".
void stopWhere(Interpreter &in, mlir::Value flags, std::string_view what, std::string_view problem);
/// Stops the run where the f32 `excess` is above 0, and shows it for `schema::kValueMark` in
/// `message`. `result`, if any, is what the checked values go into.
void checkValues(Interpreter &in, mlir::Value excess, std::string message, mlir::Value result = {});
/// Arithmetic on two weighted tensors keeps the first one's weights, so they must suit the second.
void checkWeightsAgree(Interpreter &in, const Value &left, const Value &right);
/// Makes each check of values skip the elements whose result is masked out or has no weight, such
/// as padding or a missing target.
void limitChecksToWhatCounts(Tape &tape, Trace &trace);

} // namespace voltaic::frontend
