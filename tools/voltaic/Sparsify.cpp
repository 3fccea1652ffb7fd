#include "tools/voltaic/Sparsify.h"

#include "compiler/ir/Entries.h"
#include "compiler/sparse/Patterns.h"
#include "runtime/formats/Listing.h"
#include "runtime/formats/Masks.h"
#include "runtime/step/Model.h"
#include "runtime/support/Console.h"
#include "runtime/support/Text.h"
#include "tools/voltaic/Cache.h"
#include "tools/voltaic/Device.h"
#include "tools/voltaic/KnownWeights.h"
#include "tools/voltaic/Output.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <fnmatch.h>

#include <cmath>

namespace voltaic::driver {
namespace {

namespace fs = std::filesystem;
using sparse::Matrix;
using sparse::Pattern;

double parseSparsity(const std::string &text) {
  llvm::StringRef digits = text;
  const double whole = digits.consume_back("%") ? 100 : 1;
  const double share = rt::parseNumber<double>(digits).value_or(NAN) / whole;
  if (!(share > 0 && share < 1))
    rt::fail<rt::UsageError>("`--sparsity` is the share to prune, above 0 and below 1, such as "
                             "0.75 or 75%; but it is {}",
                             rt::excerpt(text));
  return share;
}

sparse::Pruning pruningOf(const SparsifyOptions &options) {
  constexpr double kHalf = 0.5;
  if (options.pattern == "2:4") {
    if (!options.sparsity.empty() && parseSparsity(options.sparsity) != kHalf)
      rt::fail<rt::UsageError>("the pattern 2:4 prunes exactly half; leave `--sparsity {}` out, or "
                               "choose `block` or `channel`",
                               options.sparsity);
    return {Pattern::TwoOfFour, kHalf};
  }
  if (options.sparsity.empty())
    rt::fail<rt::UsageError>("`--pattern {}` needs the share to prune, such as `--sparsity 0.75`",
                             options.pattern);
  return {options.pattern == "block" ? Pattern::Block : Pattern::Channel,
          parseSparsity(options.sparsity)};
}

bool matchesAny(llvm::ArrayRef<std::string> patterns, const std::string &name) {
  return llvm::any_of(patterns, [&](const std::string &pattern) {
    return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
  });
}

std::vector<Matrix> selectMatrices(const LoweredProgram &lowered, const SparsifyOptions &options) {
  const std::string &model = lowered.program.model;
  if (!lowered.canInfer)
    rt::fail("nothing tells the shape of the input of `{}`; declare one dataset with a `shape`",
             model);
  std::vector<Matrix> matrices =
      sparse::findMatrices(vt::findEntry(*lowered.graph, {schema::EntryKind::Infer}));
  if (matrices.empty())
    rt::fail("`{}` has nothing to prune: it uses no weight, as it stands, in a matrix product or a "
             "convolution",
             model);
  const auto names = llvm::map_to_vector(matrices, [](const Matrix &it) { return it.name; });
  for (const std::string &pattern : llvm::concat<const std::string>(options.only, options.skip))
    if (llvm::none_of(names, [&](const std::string &name) { return matchesAny(pattern, name); }))
      rt::fail<rt::UsageError>("{} matches none of the weights that can be pruned: `{}`",
                               rt::excerpt(pattern), fmt::join(names, "`, `"));
  std::erase_if(matrices, [&](const Matrix &matrix) {
    return matchesAny(options.skip, matrix.name) ||
           (!options.only.empty() && !matchesAny(options.only, matrix.name));
  });
  return matrices;
}

/// A weight that `--only` has asked for must fit. Any other may stay dense.
void reportMisfit(Session &session, const Matrix &matrix, const sparse::Misfit &misfit,
                  const SparsifyOptions &options) {
  const bool isAskedFor = !options.only.empty();
  lang::Diagnostic diagnostic{
      .severity = isAskedFor ? lang::Severity::Error : lang::Severity::Warning,
      .span = {},
      .message =
          fmt::format("the pattern {} does not fit `{}`{}: it {}", options.pattern, matrix.name,
                      isAskedFor ? "" : ", which stays as it is", misfit.reason),
      .hint = fmt::format("{}, or leave it out with `--skip {}`", misfit.remedy, matrix.name)};
  if (auto place = matrix.location->findInstanceOf<mlir::FileLineColLoc>())
    diagnostic.span = session.files().characterAt(place.getFilename().str(),
                                                  {place.getLine(), place.getColumn()});
  session.diagnostics().add(std::move(diagnostic));
}

/// What an earlier mask has pruned stays pruned.
void prune(rt::Weights &weights, const Matrix &matrix, sparse::Pruning pruning,
           const fs::path &origin) {
  rt::Tensor &weight = *std::ranges::find(weights, matrix.name, &rt::Tensor::name);
  const auto values =
      llvm::map_to_vector(weight.words, [](uint32_t word) { return std::bit_cast<float>(word); });
  if (!llvm::all_of(values, [](float value) { return std::isfinite(value); }))
    rt::fail("`{}` in {} holds NaN or infinity, so its magnitudes cannot be compared; prune the "
             "weights of an earlier checkpoint",
             matrix.name, origin.string());
  rt::Tensor mask{schema::maskName(matrix.name), schema::DType::Bool, weight.shape,
                  sparse::chooseMask(matrix, values, pruning)};
  for (auto [word, stays] : llvm::zip_equal(weight.words, mask.words))
    word = stays ? word : 0;
  const auto place = std::ranges::lower_bound(weights, mask.name, {}, &rt::Tensor::name);
  if (place == weights.end() || place->name != mask.name)
    weights.insert(place, std::move(mask));
  else
    std::ranges::transform(place->words, mask.words, place->words.begin(), std::bit_and());
}

struct Report {
  struct Weight {
    std::string name;
    std::vector<int64_t> shape;
    double sparsity;
  };
  std::vector<Weight> pruned;
  std::vector<std::string> misfits;
  /// Of all the model's elements.
  double overall = 0;
  std::vector<rt::SplitMetrics> before, after;
};

void countPruned(const rt::Weights &weights, const LoweredProgram &lowered, Report &report) {
  double all = 0;
  for (const rt::Tensor &tensor : weights) {
    const auto size = static_cast<double>(tensor.words.size());
    if (lowered.identities.contains(tensor.name)) {
      all += size;
      continue;
    }
    const auto zeros = static_cast<double>(std::ranges::count(tensor.words, 0));
    report.pruned.push_back(
        {llvm::StringRef(tensor.name).drop_back(schema::kMaskSuffix.size()).str(), tensor.shape,
         zeros / size});
    report.overall += zeros;
  }
  report.overall /= all;
}

void printAsJson(const Report &report, const SparsifyOptions &options, const fs::path &output) {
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
             {"output", output.string()}});
}

void printAsText(const Report &report, const fs::path &output) {
  for (const auto &[name, shape, sparsity] : report.pruned)
    printLine(
        fmt::format("pruned {:.1f}% of {} [{}]", 100 * sparsity, name, fmt::join(shape, ", ")));
  for (auto [before, after] : llvm::zip_equal(report.before, report.after))
    print(fmt::format("before: {}\nafter:  {}\n", rt::toText(before), rt::toText(after)));
  printLine(fmt::format("wrote {}, with {:.1f}% of the model pruned", output.string(),
                        100 * report.overall));
}

} // namespace

int sparsify(const Input &input, const SparsifyOptions &options) {
  const sparse::Pruning pruning = pruningOf(options);
  Session session(input);
  session.evaluate();
  if (!session.report())
    return kFailure;
  const LoweredProgram &lowered = session.select(options.model);
  const fs::path output = options.output.empty()
                              ? fs::path(input.file).replace_extension(".sparse.safetensors")
                              : options.output;
  // The script may well load the result, so only what this command reads is protected.
  rt::OutputGuard guard = session.outputGuard();
  for (const std::filesystem::path &file : rt::weightFilesOf(options.weights))
    guard.protect(file, "the weights to prune");
  guard.check(output);

  const rt::Weights original = readAllWeights(lowered, options.weights);
  const rt::SavedEncoding encoding = rt::readEncoding(options.weights);
  rt::Weights weights = original;
  Report report;
  const std::vector<Matrix> matrices = selectMatrices(lowered, options);
  for (const Matrix &matrix : matrices) {
    if (const auto misfit = sparse::findMisfit(matrix, pruning)) {
      reportMisfit(session, matrix, *misfit, options);
      report.misfits.push_back(matrix.name);
    } else {
      prune(weights, matrix, pruning, options.weights);
    }
  }
  if (!session.report())
    return kFailure;
  if (report.misfits.size() == matrices.size())
    rt::fail("no weight of `{}` is left to prune with the pattern {}, so nothing was written",
             lowered.program.model, options.pattern);
  countPruned(weights, lowered, report);

  if (lowered.program.training) {
    const Placement placement = place(options.device.value_or(deviceOf(lowered)));
    const rt::Artifact artifact =
        compileCached(lowered, {"native", placement.cudaArchitecture}, input.json);
    const auto measure = [&](const rt::Weights &values) {
      return rt::Model(artifact, values, lowered.seed, options.threads, placement.device)
          .evaluate(*lowered.program.dataset, encoding);
    };
    report.before = measure(original);
    report.after = measure(weights);
  } else {
    rt::warn(fmt::format("no `train` names the data and the loss of `{}`, so what pruning costs "
                         "is not measured",
                         lowered.program.model));
  }
  rt::writeWeights(output, weights, encoding.value_or(schema::EncodingT()));
  if (input.json)
    printAsJson(report, options, output);
  else
    printAsText(report, output);
  return kSuccess;
}

} // namespace voltaic::driver
