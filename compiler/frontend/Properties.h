// Reads the `key value...` lines of one block, with any overrides in their place.
#pragma once

#include "compiler/frontend/Interpreter.h"
#include "compiler/frontend/Overrides.h"

#include <map>

namespace voltaic::frontend {

/// The value of a setting, and where it came from.
struct Choice {
  Value value;
  /// The value as a run reports it.
  std::string text;
  std::string origin;
  lang::Span span = {};
  bool isOverride = false;

  int64_t integer() const { return toInteger(value, text); }
  double number() const { return toNumber(value, text); }
  bool flag() const { return toBool(value, text); }
};
using Maybe = std::optional<Choice>;

inline int64_t integerOr(const Maybe &choice, int64_t fallback) {
  return choice ? choice->integer() : fallback;
}

inline bool isTrue(const Maybe &choice) { return choice && choice->flag(); }
inline std::string textOf(const Maybe &choice) { return choice ? choice->text : ""; }

struct BlockKind {
  std::string_view keyword;
  std::vector<std::string> keys;
  /// The keys whose values are text, so that an override of them needs no quotes.
  std::vector<std::string> textKeys = {};
};

/// What reading a block needs.
struct BlockContext {
  Interpreter &interpreter;
  Overrides &overrides;
  ScopePtr scope;
};

enum class Range { Positive, NonNegative, Fraction };

/// A getter gives nothing if its property is absent or wrong. A wrong one is reported at once, and
/// `finish` then throws, so that one block can show several errors.
class Properties {
public:
  /// `name` is empty for a block that an override cannot address by name.
  Properties(const BlockContext &context, const BlockKind &kind, std::string_view name,
             llvm::ArrayRef<lang::Property> lines);

  bool has(std::string_view key) const { return lines_.contains(key); }
  bool isOverridden(std::string_view key) const { return has(key) && line(key).isOverride; }
  lang::Span span(std::string_view key) const { return line(key).property->span; }
  const std::string &origin(std::string_view key) const { return line(key).origin; }
  void drop(std::string_view key) { lines_.erase(std::string(key)); }

  using Exprs = llvm::ArrayRef<lang::ExprPtr>;
  /// Reads a property that has from one to `most` values.
  Maybe read(std::string_view key, size_t most, llvm::function_ref<Value(Exprs)> convert);
  using Convert = llvm::function_ref<Value(const lang::Expr &)>;
  Maybe readOne(std::string_view key, Convert convert);
  Maybe integer(std::string_view key, int64_t least, int64_t most = kMaxElements);
  Maybe number(std::string_view key, Range range);
  Maybe flag(std::string_view key);
  /// Gives one of `choices`, or any word if there are none.
  Maybe symbol(std::string_view key, const std::vector<std::string> &choices = {});
  /// Gives what `toFunction` does.
  Maybe function(std::string_view key, bool neverCall = false);
  /// Gives a list of positive integers.
  Maybe sizes(std::string_view key);
  /// Gives an absolute path.
  Maybe path(std::string_view key);

  /// Maps each resolved path to the path as the script spells it.
  std::map<std::string, std::string> writtenPaths;

  Value evaluate(const lang::Expr &expr);
  /// Gives a flat list, whether the items are written side by side or as a list.
  Value gather(Exprs values, Convert convert);
  std::string toPath(const std::string &written, const lang::Expr &expr, std::string_view key);
  int64_t toIntegerIn(const lang::Expr &expr, std::string_view key, int64_t least, int64_t most);
  double toNumberIn(const lang::Expr &expr, std::string_view key, Range range);
  /// A bare name is the variable of that name if there is one, and otherwise the word itself.
  Value toValueOrWord(const lang::Expr &expr);
  /// A function, by name or as a value. A call that leaves out its callee's required arguments, as
  /// `huber(delta=2)` does, only presets the others; with `neverCall`, so does every call.
  Value toFunction(const lang::Expr &expr, std::string_view key, bool neverCall = false);

  /// These two report at the line of the property, and do nothing if it is absent.
  void warn(std::string_view key, std::string message);
  void fail(std::string_view key, Error error);
  void finish() const;

private:
  struct Line {
    const lang::Property *property;
    bool isOverride;
    std::string origin;
  };
  const Line &line(std::string_view key) const { return lines_.find(key)->second; }

  Interpreter &interpreter_;
  ScopePtr scope_;
  std::string_view keyword_;
  std::map<std::string, Line, std::less<>> lines_;
  bool failed_ = false;
};

/// A relative path is looked for beside the file that names it, then in the working directory.
std::string resolveInput(const std::string &path, lang::Span namedAt);
/// The strings in a list that the library defines.
std::vector<std::string> libraryWords(Interpreter &interpreter, std::string_view name);

} // namespace voltaic::frontend
