// `einsum`: NumPy's notation, as contractions from left to right.
#include "compiler/frontend/Builtins.h"
#include "compiler/frontend/Sums.h"

#include <llvm/ADT/StringExtras.h>

#include <map>

namespace voltaic::frontend::builtins {
namespace {

/// A letter for each axis. The axes of `...` get digits, which count down to the last of them.
using Labels = std::string;

struct Factor {
  mlir::Value value;
  Labels labels;
};

constexpr llvm::StringLiteral kEllipsis = "...";
constexpr llvm::StringLiteral kUnnamedAxes = "76543210";
static_assert(kUnnamedAxes.size() == kMaxRank);

bool has(const Labels &labels, char label) { return labels.find(label) != Labels::npos; }

vt::Shape positionsIn(const Labels &all, const Labels &labels) {
  return llvm::map_to_vector(labels, [&](char it) { return static_cast<int64_t>(all.find(it)); });
}

class Einsum {
public:
  Einsum(Interpreter &in, const std::string &formula)
      : in_(in), tape_(in.tape()), formula_(formula) {}

  mlir::Value compute(llvm::ArrayRef<mlir::Value> operands) {
    std::string text = formula_;
    std::erase(text, ' ');
    auto [inputs, output] = llvm::StringRef(text).split("->");
    llvm::SmallVector<llvm::StringRef> terms;
    inputs.split(terms, ',');
    if (terms.size() != operands.size())
      throw Error("\"{}\" names {} tensors, but `einsum` got {}", formula_, terms.size(),
                  operands.size());
    std::vector<Factor> factors;
    for (auto [term, operand] : llvm::zip_equal(terms, operands))
      factors.push_back(label(operand, term));
    Labels result = inputs.size() < text.size() ? explicitResult(output) : implicitResult(factors);

    Factor product = factors.front();
    for (size_t next = 1; next < factors.size(); ++next) {
      Labels wanted = result;
      for (const Factor &later : llvm::drop_begin(factors, next + 1))
        wanted += later.labels;
      product = multiply(product, factors[next], wanted);
    }
    product = keepOnly(product, result);
    return tape_.builder().transpose(product.value, positionsIn(product.labels, result));
  }

private:
  Labels expand(llvm::StringRef term, size_t unnamed) const {
    auto [before, after] = term.split(kEllipsis);
    if (!llvm::all_of(before, llvm::isAlpha) || !llvm::all_of(after, llvm::isAlpha))
      throw Error("\"{}\" is not a formula of `einsum`", formula_)
          .help("write a letter for each axis, as in \"bij,bjk->bik\"");
    return (before + kUnnamedAxes.take_back(term.contains(kEllipsis) ? unnamed : 0) + after).str();
  }

  Factor label(mlir::Value x, llvm::StringRef term) {
    int64_t unnamed = vt::rankOf(x) - llvm::count_if(term, llvm::isAlpha);
    Labels labels = expand(term, std::max<int64_t>(unnamed, 0));
    if (std::ssize(labels) != vt::rankOf(x))
      throw Error("`{}` in \"{}\" does not match the axes of {}", term.str(), formula_,
                  showType(x));
    for (auto [label, size] : llvm::zip_equal(labels, vt::shapeOf(x))) {
      auto &[known, source] = sizes_.try_emplace(label, size, x).first->second;
      if (size != known && size != 1 && known != 1)
        throw Error("`{}` in \"{}\" is {} in {}, but {} in {}",
                    llvm::isAlpha(label) ? std::string{label} : kEllipsis.str(), formula_, known,
                    showType(source), size, showType(x));
      if (size > known)
        sizes_[label] = {size, x};
    }
    return {x, labels};
  }

  size_t unnamedCount() const {
    return llvm::count_if(sizes_, [](const auto &entry) { return llvm::isDigit(entry.first); });
  }

  Labels explicitResult(llvm::StringRef term) const {
    Labels labels = expand(term, unnamedCount());
    for (char label : labels)
      if (!sizes_.contains(label) || llvm::count(labels, label) > 1)
        throw Error("`{}` in the result of \"{}\" must occur there once, and in an operand", label,
                    formula_);
    return labels;
  }

  Labels implicitResult(llvm::ArrayRef<Factor> factors) const {
    Labels all;
    for (const Factor &factor : factors)
      all += factor.labels;
    Labels labels = kUnnamedAxes.take_back(unnamedCount()).str();
    for (char label : llvm::make_first_range(sizes_))
      if (llvm::isAlpha(label) && llvm::count(all, label) == 1)
        labels += label;
    return labels;
  }

  vt::Shape shapeOf(const Labels &labels) const {
    vt::Shape shape = llvm::map_to_vector(labels, [&](char it) { return sizes_.at(it).first; });
    checkShape(shape);
    return shape;
  }

  /// Broadcasts axes of size 1, takes the diagonal of a repeated letter, and sums what is unwanted.
  Factor keepOnly(const Factor &factor, const Labels &wanted) {
    vt::GraphBuilder &b = tape_.builder();
    Labels distinct;
    Labels kept;
    vt::Shape summed;
    for (char label : factor.labels) {
      if (has(distinct, label))
        continue;
      if (has(wanted, label))
        kept += label;
      else
        summed.push_back(std::ssize(distinct));
      distinct += label;
    }
    auto diagonal = llvm::map_to_vector(
        factor.labels, [&](char label) { return b.getAffineDimExpr(distinct.find(label)); });
    mlir::Value full = b.broadcastTo(factor.value, shapeOf(factor.labels));
    return {sumOver(in_, b.window(full, shapeOf(distinct), diagonal), summed), kept};
  }

  Factor multiply(Factor lhs, Factor rhs, const Labels &wanted) {
    lhs = keepOnly(lhs, wanted + rhs.labels);
    rhs = keepOnly(rhs, wanted + lhs.labels);
    Labels result;
    for (char label : wanted)
      if (has(lhs.labels + rhs.labels, label) && !has(result, label))
        result += label;
    shapeOf(result);
    // The alphabet orders the summed loops, so that a formula can choose the order of its sum.
    Labels loops = result;
    for (char label : llvm::make_first_range(sizes_))
      if (has(lhs.labels, label) && !has(result, label))
        loops += label;
    return {sumProducts(in_, {lhs.value, positionsIn(loops, lhs.labels), rhs.value,
                              positionsIn(loops, rhs.labels), std::ssize(result)}),
            result};
  }

  Interpreter &in_;
  Tape &tape_;
  const std::string &formula_;
  /// Each label's size, and an operand that has it.
  std::map<char, std::pair<int64_t, mlir::Value>> sizes_;
};

Value einsum(Interpreter &in, Values x) {
  const std::string &formula = toText(x[0], "the formula of `einsum`");
  llvm::SmallVector<mlir::Value> operands;
  DType element = DType::I32;
  for (const Value &operand : toList(x[1], ""))
    element = promote(element, dtypeOf(operand, "einsum"));
  for (const Value &operand : toList(x[1], ""))
    operands.push_back(element == DType::F32 ? toTensor(in.tape(), operand, element, "einsum")
                                             : toTensor(in.tape(), operand, "einsum"));
  Value result = wrap(Einsum(in, formula).compute(operands));
  return wrap(toTensor(in.tape(), result, element, "einsum"));
}

} // namespace

void addEinsum(Scope &scope) { add(scope, "einsum", {{"formula"}, rest("operands")}, einsum); }

} // namespace voltaic::frontend::builtins
