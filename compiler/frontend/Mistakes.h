// Finds the mistakes in a loss, a metric or an optimizer that would otherwise train without a word.
#pragma once

#include "compiler/frontend/Interpreter.h"

namespace voltaic::frontend {

// ---- Mistakes.cpp ----

/// Throws if the log or its exports have a field of that name, beside the metrics.
void requireFreeMetricName(const std::string &name);
/// Throws if an optimizer of the library is given what can only be a learning rate.
void refuseRateAsArgument(const Function &function, const Arguments &arguments);
/// Throws if `output` is a softmax over a single element.
void refuseConstantSoftmax(Tape &tape, const Value &output);
/// Throws if a gradient leads from the `weights` of a loss to one of the model's weights.
void requireConstantWeights(Tape &tape, mlir::Value weights);

// ---- Broadcasts.cpp ----

/// Calls a loss or a metric, and throws if broadcasting in it sets rows against other rows.
Value callRowByRow(Interpreter &interpreter, const Value &measure, const Value &output,
                   const Value &target);

// ---- ValueChecks.cpp ----

inline bool checksValues(std::string_view message) {
  return message.find(schema::kValueMark) != std::string_view::npos;
}

/// Stops the run where the f32 `excess` is above 0. `message` holds `schema::kValueMark`.
/// `result`, if any, is what the checked values are needed for.
void checkValues(Interpreter &interpreter, mlir::Value excess, std::string message,
                 mlir::Value result = {});
/// Arithmetic on two weighted tensors keeps the first one's weights, so they must suit the second.
void checkWeightsAgree(Interpreter &interpreter, const Value &left, const Value &right);
/// Lets each check pass over the elements whose result is masked out or has no weight, such as
/// padding or a missing target.
void limitChecksToWhatCounts(Tape &tape, Trace &trace);

} // namespace voltaic::frontend
