// The `--set` flags of one evaluation, and which of them match something in the script.
#pragma once

#include "compiler/frontend/Frontend.h"
#include "lang/Ast.h"

#include <set>

namespace voltaic::frontend {

inline void addSetting(std::vector<std::unique_ptr<schema::SettingT>> &settings, std::string name,
                       std::string value, std::string origin = {}) {
  settings.push_back(std::make_unique<schema::SettingT>(
      schema::SettingT{{}, std::move(name), std::move(value), std::move(origin)}));
}

class Overrides {
public:
  struct Entry {
    std::string name;
    std::string origin;
    /// The value is a file, so that errors can point into it.
    const lang::SourceFile *value;
    bool used = false;
  };

  Overrides(const std::vector<Override> &overrides, lang::Sources &sources,
            lang::Diagnostics &diagnostics);

  /// The last override with one of these names, or null.
  const Entry *take(const std::vector<std::string> &names);
  /// With `isText`, a value without quotes stands for itself. Both throw after a syntax error.
  const lang::Expr &expression(const lang::SourceFile &value, bool isText);
  const lang::Property &property(const lang::SourceFile &value, std::string key, bool isText);

  void reportUnused() const;
  /// Adds the overrides that `program` does not list yet, so that a run records them all.
  void listIn(schema::ProgramT &program) const;

  /// Notes one of the script's values, so that the runtime can accept a `--set` that repeats it.
  void noteValue(std::string name, std::string value) {
    values_.emplace(std::move(name), std::move(value));
  }
  void listValuesIn(schema::ProgramT &program) const;

private:
  lang::ExprPtr parse(const lang::SourceFile &value, bool isText);

  lang::Diagnostics &diagnostics_;
  std::vector<Entry> entries_;
  std::set<std::string> offered_;
  std::set<std::pair<std::string, std::string>> values_;
  std::deque<lang::Property> parsed_;
};

} // namespace voltaic::frontend
