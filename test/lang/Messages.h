#pragma once

#include "lang/Diagnostics.h"

namespace voltaic::lang {

/// One `line:column message (help)` line for each diagnostic.
inline std::string messages(const Diagnostics &diagnostics) {
  std::string text;
  for (const Diagnostic &diagnostic : diagnostics.all()) {
    if (diagnostic.span)
      text += diagnostic.span.describe().substr(diagnostic.span.file->name().size() + 1) + " ";
    text += diagnostic.severity == Severity::Warning ? "warning: " : "";
    text +=
        diagnostic.message + (diagnostic.hint.empty() ? "" : " (" + diagnostic.hint + ")") + "\n";
  }
  return text;
}

} // namespace voltaic::lang
