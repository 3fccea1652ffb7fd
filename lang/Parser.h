// From source text to a syntax tree.
#pragma once

#include "lang/Ast.h"
#include "lang/Diagnostics.h"

#include <optional>

namespace voltaic::lang {

/// Reports every syntax error and returns the statements that have none. Do not check or evaluate
/// a program that had errors: what was left out would cause false ones.
Program parse(const SourceFile &file, Diagnostics &diagnostics);

/// Parses the file as one expression, as in `--set width=2*64`. Gives null after an error.
ExprPtr parseExpression(const SourceFile &file, Diagnostics &diagnostics);

/// Parses the file as a property's values, as in `--set model.layers="784 64 10"`.
std::optional<std::vector<ExprPtr>> parsePropertyValues(const SourceFile &file,
                                                        Diagnostics &diagnostics);

} // namespace voltaic::lang
