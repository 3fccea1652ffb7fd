// Finds, parses and checks the files that a script imports.
#pragma once

#include "lang/Ast.h"
#include "lang/Diagnostics.h"

#include <deque>
#include <map>
#include <set>

namespace voltaic::lang {

class Imports {
public:
  static constexpr size_t kMaxDepth = 32;

  Imports(Sources &sources, Diagnostics &diagnostics)
      : sources_(sources), diagnostics_(diagnostics) {}

  /// Loads all that `script` imports, and checks the names in every file, `script` included.
  void check(const Program &script, const std::vector<std::string> &predeclared);
  /// The file that this statement runs, or null if an earlier `import` has run it.
  const Program *programOf(const Import &statement) const;

private:
  using Names = std::set<std::string>;

  /// Returns the names that `program` and its imports define.
  Names visit(const Program &program);
  Names load(const Import &statement, Span span);

  Sources &sources_;
  Diagnostics &diagnostics_;
  std::vector<std::string> predeclared_;
  std::deque<Program> programs_;
  std::map<const Import *, const Program *> firstImports_;
  std::map<const SourceFile *, Names> finished_;
  /// The files that are being loaded, outermost first.
  std::vector<const SourceFile *> open_;
};

} // namespace voltaic::lang
