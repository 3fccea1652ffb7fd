#include "compiler/driver/extract/Draft.h"
#include "runtime/exec/Artifact.h"
#include "runtime/support/Console.h"
#include "runtime/support/File.h"
#include "runtime/weights/Fit.h"
#include "tools/voltaic/FirstSteps.h"
#include "tools/voltaic/Output.h"
#include "tools/voltaic/Session.h"
#include "tools/voltaic/runs/TextTable.h"

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <utility>

namespace voltaic::driver {
namespace {

namespace fs = std::filesystem;

fs::path defaultOutput(const fs::path &weights) {
  fs::path name = fs::is_directory(weights) ? fs::canonical(weights).filename() : weights.stem();
  // As in model.safetensors.index.json.
  while (name.extension() == ".index" || name.extension() == ".safetensors")
    name = name.stem();
  return name += ".vt";
}

/// A relative path stays relative, so that the two can move together. The last part is not
/// resolved: in a model hub's cache it is a link to a file with no shards or config beside it.
fs::path asSeenFrom(const fs::path &script, const fs::path &weights) {
  if (weights.is_absolute())
    return weights;
  return (fs::proximate(fs::absolute(weights).parent_path(), fs::absolute(script).parent_path()) /
          weights.filename())
      .lexically_normal();
}

/// Gives nothing for tensors of no known architecture, and throws for a variant that is refused.
std::optional<extract::Draft> draftFor(const rt::Listing &listing) {
  const extract::Published model(listing);
  for (const auto recognise :
       {extract::draftGpt2, extract::draftLlama, extract::draftResNet, extract::draftMlp})
    if (std::optional<extract::Draft> draft = recognise(model))
      return draft;
  return std::nullopt;
}

/// A draft follows from a few tensors, so the compiler has the last word on all of them.
void requireWorking(const std::string &script, const fs::path &output, rt::Listing listing) {
  Session session(Input{output, {}}, script);
  session.evaluate();
  for (const lang::Diagnostic &diagnostic : session.diagnostics().all())
    if (diagnostic.severity == lang::Severity::Error)
      rt::fail("a script for it would not compile: {}", printable(diagnostic.message));
  const LoweredProgram &net = session.select("");
  if (!net.canInfer)
    rt::fail("its sizes and settings contradict each other");
  rt::dropTiedHead(listing, manifestOf(net));
  rt::requireFit(listing.outline(), manifestOf(net), listing.files.front().string());
}

/// What the user has made of an earlier script is never lost.
void writeScript(const fs::path &output, const std::string &script) {
  if (fs::is_regular_file(output) && rt::readFile(output) != script)
    rt::fail("`{}` exists; remove it, or name another file with `-o`", output.string());
  rt::writeFile(output, script);
}

Json describeTensors(const rt::Listing &listing) {
  Json tensors = Json::array();
  for (const rt::ListedTensor &listed : listing.tensors)
    tensors.push_back({{"name", listed.tensor.name},
                       {"type", listed.format->name},
                       {"shape", listed.tensor.shape}});
  return tensors;
}

void printTensors(const rt::Listing &listing) {
  std::vector<Row> rows;
  int64_t numbers = 0;
  for (const rt::ListedTensor &listed : listing.tensors) {
    rows.push_back({listed.tensor.name, std::string(listed.format->name),
                    fmt::format("{}", listed.tensor.shape)});
    numbers += rt::elementCount(listed.tensor.shape);
  }
  // Files may list their tensors in any order, but people expect layer 10 after layer 9.
  std::ranges::sort(rows, [](const Row &left, const Row &right) {
    return strverscmp(left[0].c_str(), right[0].c_str()) < 0;
  });
  print(alignColumns(rows));
  printLine(fmt::format("{} with {} in {}", counted(std::ssize(rows), "tensor"),
                        counted(numbers, "number"), counted(std::ssize(listing.files), "file")));
}

} // namespace

int extractModel(const ExtractOptions &options, bool json) {
  const rt::Listing listing = rt::listWeights(options.weights);
  if (!json)
    printTensors(listing);
  Json report{{"tensors", describeTensors(listing)},
              {"architecture", nullptr},
              {"script", nullptr},
              {"guesses", Json::array()}};

  const fs::path output = options.output.empty() ? defaultOutput(options.weights) : options.output;
  std::optional<extract::Draft> draft;
  std::string script;
  // To list a file that holds no known model is no failure, unless a script was asked for.
  bool isScriptDue = !options.output.empty();
  try {
    rt::requireReadable(listing);
    const bool wasAskedFor = std::exchange(isScriptDue, true);
    draft = draftFor(listing);
    if (!draft) {
      isScriptDue = wasAskedFor;
      rt::fail("its tensors are not those of an MLP, a GPT-2, a Llama or a ResNet");
    }
    script = draft->script(asSeenFrom(output, options.weights));
    requireWorking(script, output, listing);
  } catch (const rt::Error &error) {
    draft.reset();
    (isScriptDue ? rt::printError : rt::warn)(
        fmt::format("no script is written for {}: {}", options.weights.string(), error.what()));
  }
  if (draft) {
    writeScript(output, script);
    if (!draft->guesses.empty())
      rt::warn(fmt::format("the weights do not tell all, so check these guesses in {}: {}",
                           output.string(), fmt::join(draft->guesses, ", ")));
    report.update({{"architecture", draft->architecture},
                   {"script", output.string()},
                   {"guesses", draft->guesses}});
  }
  if (json)
    printJson(report);
  else if (draft)
    printLine(fmt::format("wrote the {} to {}", draft->architecture, output.string()));
  return draft || !isScriptDue ? kSuccess : kFailure;
}

} // namespace voltaic::driver
