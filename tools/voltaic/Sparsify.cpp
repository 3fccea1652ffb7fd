// `sparsify`.
#include "compiler/driver/Sparsify.h"

#include "runtime/support/Console.h"
#include "runtime/support/Text.h"
#include "tools/voltaic/Commands.h"

#include <cmath>

namespace voltaic::cli {
namespace {

using sparse::Pattern;

double parseSparsity(const std::string &text) {
  llvm::StringRef digits = text;
  const double whole = digits.consume_back("%") ? 100 : 1;
  const double fraction = rt::parseNumber<double>(digits).value_or(NAN) / whole;
  if (!(fraction > 0 && fraction < 1))
    rt::fail<rt::UsageError>("`--sparsity` is the share to prune, above 0 and below 1, such as "
                             "0.75 or 75%; but it is {}",
                             rt::excerpt(text));
  return fraction;
}

sparse::Pruning pruningOf(const Flags &flags) {
  constexpr double kHalf = 0.5;
  if (flags.pattern == "2:4") {
    if (!flags.sparsity.empty() && parseSparsity(flags.sparsity) != kHalf)
      rt::fail<rt::UsageError>("the pattern 2:4 prunes exactly half; leave `--sparsity {}` out, or "
                               "choose `block` or `channel`",
                               flags.sparsity);
    return {Pattern::TwoOfFour, kHalf};
  }
  if (flags.sparsity.empty())
    rt::fail<rt::UsageError>("`--pattern {}` needs the share to prune, such as `--sparsity 0.75`",
                             flags.pattern);
  return {flags.pattern == "block" ? Pattern::Block : Pattern::Channel,
          parseSparsity(flags.sparsity)};
}

void printAsJson(const PruningReport &report, const SparsifyOptions &options) {
  Json pruned = Json::array();
  for (const auto &[name, shape, sparsity] : report.pruned)
    pruned.push_back({{"name", name}, {"shape", shape}, {"sparsity", sparsity}});
  const auto metrics = [](const std::vector<rt::SplitMetrics> &splits) {
    return splits.empty() ? Json() : rt::metricsToJson(splits);
  };
  printJson({{"pattern", options.pattern},
             {"pruned", pruned},
             {"misfits", report.misfits},
             {"overall_sparsity", report.overall},
             {"before", metrics(report.before)},
             {"after", metrics(report.after)},
             {"output", options.output.string()}});
}

void printAsText(const PruningReport &report, const fs::path &output) {
  for (const auto &[name, shape, sparsity] : report.pruned)
    printLine("pruned {:.1f}% of {} [{}]", 100 * sparsity, name, fmt::join(shape, ", "));
  for (auto [before, after] : llvm::zip_equal(report.before, report.after))
    print(fmt::format("before: {}\nafter:  {}\n", rt::toText(before), rt::toText(after)));
  printLine("wrote {}, with {:.1f}% of the model pruned", output.string(), 100 * report.overall);
}

} // namespace

void sparsifyCommand(const Flags &flags) {
  const fs::path output = flags.output.empty()
                              ? fs::path(flags.file).replace_extension(".sparse.safetensors")
                              : flags.output;
  const SparsifyOptions options{flags.model,   flags.weights, output,     pruningOf(flags),
                                flags.pattern, flags.only,    flags.skip, flags.target};
  CompilationUnit unit = flags.readScript();
  const PruningReport report = sparsify(unit, options, flags.log());
  flags.json ? printAsJson(report, options) : printAsText(report, output);
}

} // namespace voltaic::cli
