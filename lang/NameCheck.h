// The checks that need names only, and so also cover code that never runs.
#pragma once

#include "lang/Ast.h"
#include "lang/Diagnostics.h"

#include <string>
#include <vector>

namespace voltaic::lang {

struct NameCheckOptions {
  /// Built-in names (`none` among them), the standard library's, and those of imported files.
  std::vector<std::string> predeclared;
  /// Whether other files may use the top-level variables, as in an imported or standard file.
  bool isLibrary = false;
};

/// Errors: an unknown name; a model or dataset slot that names something else; a variable,
/// function, model, dataset, struct, parameter or field declared twice; a repeated property;
/// `return` outside a function. Warnings: an unused variable, `loop 0`, a literal `if` condition.
///
/// Variables, functions, models and datasets are four namespaces, so one word may name one of each.
/// Left to the evaluator: a name used before its declaration has run, and a bare name as the value
/// of a property, which may be a symbol.
void checkNames(const Program &program, const NameCheckOptions &options, Diagnostics &diagnostics);

/// Every name that the file's top-level scope declares, in any namespace.
std::vector<std::string> topLevelNames(const Program &program);

} // namespace voltaic::lang
