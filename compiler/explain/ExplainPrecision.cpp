#include "compiler/explain/ExplainPrecision.h"

#include <llvm/Support/Path.h>

#include <fmt/ranges.h>

namespace voltaic::explain {
namespace {

std::string reasonFor(const step::Product &product) {
  using enum step::Product::Verdict;
  double cost = 0;
  for (int64_t size : {product.rows, product.outputs, product.terms})
    cost += 1 / static_cast<double>(size);
  switch (product.verdict) {
  case Int8:
    return fmt::format(
        "large enough, so it and both its gradients are int8: 1/M + 1/N + 1/K is 1/{:.1f}, and "
        "may be 1/{}{}",
        1 / cost, step::kLeastInt8Size,
        product.isWide() ? "; it is wide, so its weight is standardized first" : "");
  case TooSmall:
    return fmt::format(
        "too small to repay quantizing: 1/M + 1/N + 1/K is 1/{:.1f}, and may be 1/{}", 1 / cost,
        step::kLeastInt8Size);
  case Kept:
    return "the script keeps this weight in fp32";
  case Masked:
    return "the weight is masked, and int8 would not keep its zeros exact";
  case Convolution:
    return "a convolution whose patches overlap, with a stride or too few channels to repay int8";
  case NoWeight:
    return product.weights.empty() ? "neither factor is a weight"
                                   : "a weight that is repeated counts as an input";
  case NoBatch:
    return "neither factor comes from the batch";
  }
  llvm_unreachable("every verdict is listed");
}

} // namespace

std::vector<ExplainedProduct> explainProducts(llvm::ArrayRef<step::Product> products) {
  std::vector<ExplainedProduct> explained;
  for (const step::Product &product : products) {
    auto place = product.place->findInstanceOf<mlir::FileLineColLoc>();
    explained.push_back({place ? llvm::sys::path::filename(place.getFilename()).str() : "",
                         place ? place.getLine() : 0,
                         product.weights,
                         {{"M", product.rows}, {"N", product.outputs}, {"K", product.terms}},
                         product.isInt8() ? "int8" : "fp32",
                         reasonFor(product)});
  }
  return explained;
}

std::vector<Decision> summarize(llvm::ArrayRef<ExplainedProduct> products) {
  std::vector<Decision> decisions;
  for (const ExplainedProduct &product : products) {
    auto isAlike = [&](const ExplainedProduct &other) {
      return std::tie(other.file, other.line, other.sizes, other.reason) ==
             std::tie(product.file, product.line, product.sizes, product.reason);
    };
    if (llvm::find_if(products, isAlike) != &product)
      continue;
    std::string choice = fmt::format("{}:{}, ", product.file, product.line);
    choice += product.weights.empty() ? "a product"
                                      : fmt::format("`{}`", fmt::join(product.weights, "`, `"));
    if (const int64_t others = llvm::count_if(products, isAlike) - 1; others > 0)
      choice += fmt::format(" and {} more", others);
    for (const auto &[name, size] : product.sizes)
      choice += fmt::format(", {} = {}", name, size);
    decisions.push_back({product.precision, choice, product.reason});
  }
  return decisions;
}

} // namespace voltaic::explain
