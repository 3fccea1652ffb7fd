// Writes the script of a pretrained model, once the compiler has accepted it for those weights.
#include "compiler/driver/NewScripts.h"
#include "compiler/driver/script/CompilationUnit.h"
#include "compiler/driver/support/Text.h"
#include "runtime/support/File.h"
#include "runtime/weights/Match.h"

namespace voltaic::driver {
namespace {

fs::path defaultOutput(const fs::path &weights) {
  fs::path name = fs::is_directory(weights) ? fs::canonical(weights).filename() : weights.stem();
  // An index of shards has several extensions, as in model.safetensors.index.json.
  while (name.extension() == ".index" || name.extension() == ".safetensors")
    name = name.stem();
  return name += ".vt";
}

/// A relative path stays relative, so that script and weights can move together. The last part is
/// not resolved: in a model hub's cache it is a link to a file with no shards or config beside it.
fs::path asSeenFrom(const fs::path &script, const fs::path &weights) {
  if (weights.is_absolute())
    return weights;
  return (fs::proximate(fs::absolute(weights).parent_path(), fs::absolute(script).parent_path()) /
          weights.filename())
      .lexically_normal();
}

/// Gives nothing for tensors of no known architecture, and throws for a variant that is refused.
std::optional<extract::Draft> draftFor(const rt::Listing &listing) {
  const extract::Pretrained model(listing);
  for (const auto recognise :
       {extract::draftGpt2, extract::draftLlama, extract::draftResNet, extract::draftMlp})
    if (std::optional<extract::Draft> draft = recognise(model))
      return draft;
  return std::nullopt;
}

/// A draft is made from a few tensors, so this compiles it and checks it against all of them.
void requireWorking(const std::string &script, const fs::path &output, rt::Listing listing) {
  CompilationUnit unit(output.string(), script, {});
  unit.evaluate();
  for (const lang::Diagnostic &diagnostic : unit.diagnostics().all())
    if (diagnostic.severity == lang::Severity::Error)
      rt::fail("a script for it would not compile: {}", printable(diagnostic.message));
  const LoweredProgram &net = unit.select("");
  if (!net.canInfer)
    rt::fail("its sizes and settings contradict each other");
  rt::dropTiedHead(listing, manifestOf(net));
  rt::requireMatch(listing.outline(), manifestOf(net), listing.files.front().string());
}

} // namespace

Extraction extractScript(const rt::Listing &listing, const fs::path &weights,
                         const fs::path &output) {
  Extraction extraction;
  extraction.output = output.empty() ? defaultOutput(weights) : output;
  std::string script;
  bool isScriptDue = !output.empty();
  try {
    rt::requireReadable(listing);
    const bool wasAskedFor = std::exchange(isScriptDue, true);
    std::optional<extract::Draft> draft = draftFor(listing);
    if (!draft) {
      isScriptDue = wasAskedFor;
      rt::fail("its tensors are not those of an MLP, a GPT-2, a Llama or a ResNet");
    }
    script = draft->script(asSeenFrom(extraction.output, weights));
    requireWorking(script, extraction.output, listing);
    extraction.draft = std::move(draft);
  } catch (const rt::Error &error) {
    extraction.refusal = error.what();
    extraction.failed = isScriptDue;
    return extraction;
  }
  // The user may have edited an earlier script, which must not be lost.
  if (fs::is_regular_file(extraction.output) && rt::readFile(extraction.output) != script)
    rt::fail("`{}` exists; remove it, or name another file with `-o`", extraction.output.string());
  rt::writeFile(extraction.output, script);
  return extraction;
}

} // namespace voltaic::driver
