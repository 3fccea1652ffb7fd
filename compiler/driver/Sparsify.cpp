#include "compiler/driver/Sparsify.h"

#include "compiler/driver/compile/Specialize.h"
#include "compiler/ir/Entries.h"
#include "runtime/formats/Listing.h"
#include "runtime/formats/Masks.h"
#include "runtime/step/Model.h"
#include "runtime/support/Console.h"

#include <fmt/ranges.h>

#include <fnmatch.h>

#include <cmath>

namespace voltaic::driver {
namespace {

using sparse::Matrix;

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

/// A misfit is an error if `--only` has asked for the weight. Any other weight may stay dense.
void reportMisfit(CompilationUnit &unit, const Matrix &matrix, const sparse::Misfit &misfit,
                  const SparsifyOptions &options) {
  const bool isAskedFor = !options.only.empty();
  lang::Diagnostic diagnostic{
      .severity = isAskedFor ? lang::Severity::Error : lang::Severity::Warning,
      .span = unit.spanOf(matrix.location),
      .message =
          fmt::format("the pattern {} does not fit `{}`{}: it {}", options.pattern, matrix.name,
                      isAskedFor ? "" : ", which stays as it is", misfit.reason),
      .hint = fmt::format("{}, or leave it out with `--skip {}`", misfit.remedy, matrix.name)};
  unit.diagnostics().add(std::move(diagnostic));
}

/// Zeroes the pruned elements and adds their mask. What an earlier mask has pruned stays pruned.
void prune(rt::Weights &weights, const Matrix &matrix, sparse::Pruning pruning,
           const fs::path &origin) {
  rt::Tensor &weight = *std::ranges::find(weights, matrix.name, &rt::Tensor::name);
  const llvm::MutableArrayRef<float> values(weight.as<float>().data(), weight.size());
  if (!llvm::all_of(values, [](float value) { return std::isfinite(value); }))
    rt::fail("`{}` in {} holds NaN or infinity, so its magnitudes cannot be compared; prune the "
             "weights of an earlier checkpoint",
             matrix.name, origin.string());
  rt::Tensor mask = rt::Tensor::of(schema::maskName(matrix.name), schema::DType::Bool, weight.shape,
                                   sparse::chooseMask(matrix, values, pruning));
  for (auto [value, stays] : llvm::zip_equal(values, mask.as<uint32_t>()))
    value = stays ? value : 0;
  const auto place = std::ranges::lower_bound(weights, mask.name, {}, &rt::Tensor::name);
  if (place == weights.end() || place->name != mask.name)
    weights.insert(place, std::move(mask));
  else
    std::ranges::transform(place->bytes, mask.bytes, place->bytes.begin(), std::bit_and());
}

void countPruned(const rt::Weights &weights, const LoweredProgram &lowered, PruningReport &report) {
  double all = 0;
  for (const rt::Tensor &tensor : weights) {
    const auto size = static_cast<double>(tensor.size());
    if (lowered.identities.contains(tensor.name)) {
      all += size;
      continue;
    }
    const auto zeros = static_cast<double>(std::ranges::count(tensor.as<uint32_t>(), 0));
    report.pruned.push_back(
        {llvm::StringRef(tensor.name).drop_back(schema::kMaskSuffix.size()).str(), tensor.shape,
         zeros / size});
    report.overall += zeros;
  }
  report.overall /= all;
}

} // namespace

PruningReport sparsify(CompilationUnit &unit, const SparsifyOptions &options, const Log &log) {
  const LoweredProgram &lowered = unit.lowerModel(options.model, log);
  // The script may well load the result, so only what this command reads is protected.
  rt::OutputGuard guard = unit.outputGuard();
  for (const fs::path &file : rt::weightFilesOf(options.weights))
    guard.protect(file, "the weights to prune");
  guard.check(options.output);

  const rt::Weights original = readAllWeights(lowered, options.weights);
  const rt::SavedPreprocessing preprocessing = rt::readPreprocessing(options.weights);
  rt::Weights weights = original;
  PruningReport report;
  const std::vector<Matrix> matrices = selectMatrices(lowered, options);
  for (const Matrix &matrix : matrices) {
    if (const auto misfit = sparse::findMisfit(matrix, options.pruning)) {
      reportMisfit(unit, matrix, *misfit, options);
      report.misfits.push_back(matrix.name);
    } else {
      prune(weights, matrix, options.pruning, options.weights);
    }
  }
  unit.stopOnErrors(log);
  if (report.misfits.size() == matrices.size())
    rt::fail("no weight of `{}` is left to prune with the pattern {}, so nothing was written",
             lowered.program.model, options.pattern);
  countPruned(weights, lowered, report);

  if (lowered.program.training) {
    const Placement placement = place(options.target.device.value_or(deviceOf(lowered)));
    const rt::Artifact artifact = compileToRun(lowered, {}, placement, log);
    const auto measure = [&](const rt::Weights &values) {
      return rt::Model(artifact, values, lowered.seed, options.target.threads, placement.device)
          .evaluate(*lowered.program.dataset, preprocessing);
    };
    report.before = measure(original);
    report.after = measure(weights);
  } else {
    rt::warn(fmt::format("no `train` names the data and the loss of `{}`, so what pruning costs "
                         "is not measured",
                         lowered.program.model));
  }
  rt::writeWeights(options.output, weights, preprocessing.value_or(schema::PreprocessingT()));
  return report;
}

} // namespace voltaic::driver
