// Evaluates statements and expressions at compile time, recording tensor operations on a tape.
#pragma once

#include "compiler/frontend/Tape.h"

namespace voltaic::frontend {

/// The statements that configure or do something, as opposed to computing a value.
class Commands {
public:
  virtual ~Commands() = default;

  /// Runs `dataset`, `train`, `save`, `load`, `infer`, `print` and the like.
  virtual void perform(const lang::Stmt &statement, const ScopePtr &scope) = 0;
  /// Makes the instance of `model`, whose body has run in `members`.
  virtual InstancePtr instantiate(const lang::Model &model, const ScopePtr &members) = 0;
  virtual Value datasetMember(Dataset &dataset, const lang::Identifier &name) = 0;
  /// Gives what `--set` assigns to a top-level variable, or else the script's own `value`.
  virtual Value overrideVariable(std::string_view name, Value value, bool isFirst) = 0;
  using Run = llvm::function_ref<Value(const Arguments &)>;
  /// Intercepts every call of a model, or of a function that is defined inside a model or another
  /// function. `run` carries it out.
  virtual Value intercept(const Value &callee, const Arguments &arguments, Run run) = 0;
};

class Interpreter {
public:
  using Models = llvm::DenseSet<const Instance *>;

  Interpreter(Tape &tape, Commands &commands, lang::Diagnostics &diagnostics);
  Interpreter(const Interpreter &) = delete;
  Interpreter &operator=(const Interpreter &) = delete;
  ~Interpreter();

  Tape &tape() { return tape_; }
  lang::Diagnostics &diagnostics() { return diagnostics_; }
  const ScopePtr &globals() const { return globals_; }
  const ScopePtr &library() const { return library_; }

  /// `program` must outlive the interpreter.
  void loadLibrary(const lang::Program &program);
  /// Runs a script. It goes on after a statement fails, so that several errors are found at once.
  void run(const lang::Program &program);
  /// Reports an Error that `work` throws, unless it `mayFail`, and returns whether there was none.
  bool attempt(llvm::function_ref<void()> work, bool mayFail = false);
  /// Like an attempt that may fail, but it prints nothing and does not count against the limit.
  bool speculate(llvm::function_ref<void()> work);

  Value evaluate(const lang::Expr &expr, const ScopePtr &scope);
  Value evaluateCallee(const lang::Expr &expr, const ScopePtr &scope);
  Arguments evaluateArguments(const lang::Call &call, const ScopePtr &scope);
  Value call(const Value &callee, const Arguments &arguments);
  /// Traces the body of a loop once. Its draws depend on `index`, and it can change no state.
  Value callInLoop(const Value &callee, const Arguments &arguments, mlir::Value index);
  Value callLibrary(std::string_view name, std::vector<Value> arguments);
  /// Null if there is no such name. With `forCall`, a callable value is preferred to any other.
  const Value *lookup(std::string_view name, const ScopePtr &scope, bool forCall = false) const;

  /// Makes `span` the place of new ops and errors, unless it lies in the library.
  void moveTo(lang::Span span);
  /// Counts work against the limit that keeps a runaway script from running for long.
  void spend(int64_t steps);
  void spendOnText(std::string_view text) { spend(std::ssize(text) / 32); }
  /// Changes whenever a name that a model might read gets another value.
  int64_t revision() const { return revision_; }

  /// Runs `work` as a step, whose assignments to state last only until it returns. The `frozen`
  /// models run with `training` false.
  void runTraced(Trace &trace, llvm::function_ref<void()> work, const Models *frozen = nullptr);
  /// Null outside a step.
  Trace *trace() const { return trace_; }
  /// The run-time checks of the step, or else of the script's own tensors.
  std::vector<Trace::Check> &checks() { return (trace_ ? *trace_ : outsideSteps_).checks; }
  /// The key of the next random draw.
  vt::Key nextKey();
  /// The key of the draws in the initial value that was evaluated last.
  vt::Key initializerKey() const { return initializerKey_; }

private:
  struct Frame {
    std::string_view name = {};
    lang::Span caller = {};
    bool inLibrary = false;
    /// The random key, which is null until something in this call draws. Only such calls are
    /// numbered in `site`, so that code which draws nothing cannot change a draw.
    vt::Key key = {};
    std::string site = {};
    /// Whether `key` is the frame's own, and not inherited from its caller.
    bool ownsKey = false;
    int64_t draws = 0;
    /// The number of the iteration, if this is the body of a `scan` or a `vmap`.
    mlir::Value index = {};
    /// The model whose `forward` this is.
    const Instance *model = nullptr;
  };
  /// The result of a statement, which is present once a `return` has run.
  using Outcome = std::optional<Value>;

  // Interpreter.cpp
  bool inLibrary(lang::Span span) const { return libraryFiles_.contains(span.file); }
  void report(Error error, size_t frameCount);
  void descend();
  ScopePtr capture(const ScopePtr &scope);
  Value callFunction(const Function &function, const Arguments &arguments,
                     const Instance *owner = nullptr);
  Value callModel(const Instance &model, const Arguments &arguments);
  Value runBody(const Function &function, llvm::ArrayRef<Value> values, const Instance *owner);
  Value makeStruct(const lang::Struct &type, llvm::ArrayRef<Value> values);
  InstancePtr makeModel(const lang::Model &model, const ScopePtr &members);

  // Statements.cpp
  Outcome execute(const lang::Block &block, const ScopePtr &scope);
  Outcome execute(const lang::Stmt &statement, const ScopePtr &scope);
  Outcome executeIf(const lang::If &node, const ScopePtr &scope);
  Outcome executeLoop(const lang::Loop &node, const ScopePtr &scope);
  void executeAssign(const lang::Assign &node, const ScopePtr &scope);
  void declare(const lang::Declare &node, const ScopePtr &scope);
  void assign(const lang::Identifier &target, Value value, const ScopePtr &scope);
  void store(Persistent &state, const Value &value);
  template <typename Definition>
  void define(const Definition &definition, const ScopePtr &scope);
  void declareModel(const lang::Model &model, const ScopePtr &scope);
  void poison(const lang::Stmt &statement);
  /// Binds the variables in `target` for each item, and stops early if `body` returns false.
  void iterate(const lang::Iteration &iteration, const ScopePtr &scope, Scope &target,
               llvm::function_ref<bool()> body);

  // Expressions.cpp
  bool evaluateCondition(const lang::Expr &expr, const ScopePtr &scope);
  Value evaluateName(std::string_view name, lang::Span span, const ScopePtr &scope, bool forCall);
  void noteDecision(lang::BinaryOp op, double left, double right);
  Value evaluateBinary(const lang::Binary &node, const ScopePtr &scope);
  Value evaluateCall(const lang::Call &node, lang::Span span, const ScopePtr &scope);
  Value evaluateMember(const lang::Member &node, const ScopePtr &scope);
  Value evaluateIndex(const lang::Index &node, lang::Span span, const ScopePtr &scope);
  Value evaluateList(const lang::List &node, lang::Span span, const ScopePtr &scope);
  Value evaluateComprehension(const lang::Comprehension &node, const ScopePtr &scope);

  Tape &tape_;
  Commands &commands_;
  lang::Diagnostics &diagnostics_;
  ScopePtr library_;
  ScopePtr globals_;
  llvm::SmallPtrSet<const lang::SourceFile *, 16> libraryFiles_;
  /// The scopes that closures hold. These form reference cycles, which the destructor breaks.
  std::vector<ScopePtr> captured_;
  /// The call stack. An Error leaves it as it was, for the message, and `attempt` unwinds it.
  std::vector<Frame> frames_;
  int depth_ = 0;
  Trace *trace_ = nullptr;
  const Models *frozen_ = nullptr;
  Trace outsideSteps_;
  /// Outside a step, a model may change its state until its call returns.
  int modelsInCall_ = 0;
  vt::Key initializerKey_;
  int64_t steps_ = 0;
  int64_t revision_ = 0;
  bool stopped_ = false;
  bool speculates_ = false;
};

/// Binds the names that no `.vt` file could define.
void addBuiltins(Scope &scope);

} // namespace voltaic::frontend
