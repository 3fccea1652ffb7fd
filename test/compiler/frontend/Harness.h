// Evaluates scripts, and runs their entry points on the reference interpreter.
#pragma once

#include "compiler/frontend/Frontend.h"

#include <gmock/gmock.h>

#include <map>

namespace voltaic::frontend::test {

using Numbers = std::vector<double>;
/// By state name, by role, or as `role:name`. An unnamed output is `prediction:0` and so on.
using Tensors = std::map<std::string, Numbers>;

/// Fails on NaN.
testing::Matcher<Numbers> near(const Numbers &expected, double tolerance = 1e-5);

/// A script that has been evaluated with made-up datasets.
class Evaluated {
public:
  explicit Evaluated(const std::string &text, const Options &options = {});

  /// `line: message`, or `line: warning: message`, with any help after ` | `.
  std::vector<std::string> messages;
  bool failed = false;
  /// What was printed, and a line such as `train net` for every other statement.
  std::vector<std::string> log;

  /// Throws if there is none.
  const LoweredProgram &program(size_t index = 0) const;
  /// `value (origin)`.
  std::string setting(const std::string &name, size_t index = 0) const;
  std::vector<std::string> stateNames() const;
  std::string graphText() const;

private:
  lang::Sources sources_;
  Script script_;
};

/// A model and its state, stepped by hand.
class Machine {
public:
  explicit Machine(const std::string &text, const Options &options = {});

  /// Inputs that are not given are 0, except that all rows are live and the rate is the script's.
  Tensors call(const std::string &entry, Tensors inputs = {});
  /// Also counts the steps.
  Tensors train(Tensors inputs = {});

  Evaluated script;
  Tensors state;

private:
  mlir::OwningOpRef<mlir::ModuleOp> graph_;
  double step_ = 0;
};

/// The value of a tensor expression, after any `definitions`.
Numbers compute(const std::string &expression, const std::string &definitions = "");
/// The only error of a script, as `messages` has it.
std::string errorOf(const std::string &text, const Options &options = {});
/// The message of the error in a tensor expression.
std::string errorIn(const std::string &expression);

inline double logistic(double x) { return 1 / (1 + std::exp(-x)); }

} // namespace voltaic::frontend::test
