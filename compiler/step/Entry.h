// An entry point while it is traced, and the hooks through which a front end takes part in that.
#pragma once

#include "compiler/step/Trace.h"

namespace voltaic::step {

/// A part of the user's program to which the builder attributes its own ops, errors and notes.
enum class Site { Statement, Metrics, Dedup };

/// The batch shape for which one entry is traced.
struct Specialization {
  EntryKey key;
  int64_t rows = 0;
  /// The length to which ragged rows are padded, or 0 for the length that their field has.
  int64_t length = 0;
  /// Why this shape is compiled, to be added to an error that it causes.
  std::vector<std::pair<Site, std::string>> notes = {};
};

/// A loss, a metric or a record, whose sum is the result `index` and whose weight is the next.
struct Metric {
  enum class Kind { Loss, Metric, Record };
  Kind kind;
  std::string name;
  unsigned index;
};

class Entry {
public:
  /// Starts with the arguments that every batch entry has: `variables`, the live rows and the key.
  Entry(Tape &tape, Specialization spec, llvm::ArrayRef<NamedVariable> variables);

  mlir::Value addArgument(Role role, llvm::ArrayRef<int64_t> shape, DType type,
                          std::string name = {});
  /// The scalar argument with that role, such as the step's number, which is added on first use.
  mlir::Value scalar(Role role, DType type = DType::I32);
  /// Adds an argument that has one `field` for each row.
  mlir::Value addBatch(Role role, const schema::FieldT &field, std::string name = {});
  /// Adds the model's inputs. A ragged input gives two tensors: its tokens and `mask`.
  llvm::SmallVector<mlir::Value> addInputs(const schema::Fields &fields);
  /// Declares that the first axis of `tensor` holds the rows of the batch.
  mlir::Value markRows(mlir::Value tensor);

  Tape &tape;
  const Specialization spec;
  Trace trace;
  std::vector<Port> inputs, outputs;
  Tape::Substitutions substitutions;
  std::vector<Metric> metrics;
  /// How many rows are real. The others pad a short batch.
  mlir::Value live;
  /// For ragged rows: true at the tokens and false at the padding.
  mlir::Value mask;
  /// With deduplication: how many equal rows each row stands for.
  mlir::Value counts;
};

/// An entry after tracing, which still has its `vt.batch` markers.
struct TracedEntry {
  /// The indices of the results that belong to the metrics of one kind.
  std::vector<unsigned> resultsOf(Metric::Kind kind) const;

  mlir::func::FuncOp function;
  int64_t rows = 0;
  std::vector<Metric> metrics = {};
  std::vector<Trace::Decision> decisions = {};
  /// The results that count for full batches alone: see `isolateRecords`.
  std::vector<unsigned> isolatedRecords = {};
};

/// Whoever supplies the builder's callbacks. The defaults suit callbacks that are plain C++.
class Client {
public:
  using Work = llvm::function_ref<void()>;
  virtual ~Client() = default;

  /// Runs `work`, in which all the callbacks for `entry` are called.
  virtual void trace(Entry & /*entry*/, Work work) { work(); }
  /// Runs `work`, which may fail without harm, and returns whether it succeeded.
  virtual bool attempt(Work work);
  /// The same for work that only repeats a trace at another size, and so should print nothing.
  virtual bool speculate(Work work) { return attempt(work); }
  /// Attributes the ops and errors that follow to `site`.
  virtual void moveTo(Site /*site*/) {}
  /// May refuse the results of an entry, just before it is emitted.
  virtual void checkOutputs(llvm::ArrayRef<Port> /*outputs*/) {}
};

/// One port for each variable, which holds its `stored` or its `initial` value.
std::vector<Port> portsOf(llvm::ArrayRef<NamedVariable> variables, mlir::Value Variable::*value);
void addKey(std::vector<Port> &ports, vt::Key key);

} // namespace voltaic::step
