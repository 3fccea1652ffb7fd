// Finds the mistakes in a loss, a metric or an optimizer that would otherwise train without a word.
#pragma once

#include "compiler/frontend/Interpreter.h"

namespace voltaic::frontend {

/// Throws if the log or its exports already use that name for a column.
void requireFreeMetricName(const std::string &name);
/// Throws if an optimizer of the library is given what can only be a learning rate.
void refuseRateAsArgument(const Function &function, const Arguments &arguments);
/// Throws if `output` is a softmax over a single element.
void refuseConstantSoftmax(Tape &tape, const Value &output);
/// Throws if a gradient leads from the `weights` of a loss to one of the model's weights.
void requireConstantWeights(Tape &tape, mlir::Value weights);
/// Calls a loss or a metric, and throws if broadcasting in it sets rows against other rows.
Value callRowByRow(Interpreter &interpreter, const Value &measure, const Value &output,
                   const Value &target);

} // namespace voltaic::frontend
