#include "tools/voltaic/Rehearsal.h"

#include "runtime/data/Inputs.h"
#include "runtime/data/Outputs.h"
#include "tools/voltaic/WalkingHost.h"
#include "tools/voltaic/WeightStore.h"

#include <set>

namespace voltaic::driver {
namespace {

namespace fs = std::filesystem;

class InputFinder : public WalkingHost {
public:
  explicit InputFinder(Session &session) : WalkingHost(session), guard(session.outputGuard()) {}

  void load(const LoweredProgram &, const std::string &path) override {
    guard.protect(path, "weights that the script loads");
  }
  void inferFile(const LoweredProgram &, const std::string &input, const std::string &) override {
    guard.protect(input, "the input of an `infer`");
  }

  rt::OutputGuard guard;
};

class Rehearsal : public WalkingHost {
public:
  Rehearsal(Session &session, const fs::path &runDir)
      : WalkingHost(session), guard(session.outputGuard()) {
    guard.protectRun(runDir);
  }

  void train(const LoweredProgram &lowered) override {
    giveWeights(lowered);
    trained.insert(lowered.program.model);
    unknownEncodings.erase(lowered.program.model);
  }

  void inferRows(const LoweredProgram &lowered, const Cells &rows) override {
    if (const auto encoding = encodingOf(lowered))
      rt::readInputCells(rows, lowered.inputs, *encoding);
  }

  void inferFile(const LoweredProgram &lowered, const std::string &input,
                 const std::string &output) override {
    if (resolved(input) == resolved(output))
      rt::fail("the predictions would replace their own input, `{}`", input);
    const bool inputIsMade = isMadeByScript(input);
    wasRead.insert(resolved(input));
    for (const fs::path &file : rt::predictionFiles(output, lowered.outputParts))
      willWrite(file, /*isWeights=*/false);
    if (inputIsMade)
      return;
    if (!fs::exists(input))
      rt::fail("cannot read `{}`: there is no such file", input);
    // Reading a pipe would empty it. The warnings come with the real reading.
    rt::Warnings unshown;
    if (const auto encoding = encodingOf(lowered); encoding && !fs::is_other(input))
      rt::readInputFile(input, lowered.inputs, *encoding, unshown);
  }

  void generate(const LoweredProgram &lowered, const frontend::Generation &generation) override {
    if (const auto encoding = encodingOf(lowered))
      promptTokens(generation, *encoding, *lowered.program.dataset);
  }

  void saveTensor(const LoweredProgram &, const std::vector<int64_t> &shape,
                  const std::string &path) override {
    rt::checkTensorFile(path, shape);
    willWrite(path, /*isWeights=*/false);
  }

  void save(const LoweredProgram &lowered, const std::string &path) override {
    if (std::ranges::none_of(lowered.identities,
                             [&](auto &it) { return valued.contains(it.second); }))
      session.diagnostics().warning(
          statement, fmt::format("`{}` has not been trained or loaded, so this saves its initial "
                                 "weights",
                                 lowered.program.model));
    willWrite(path, /*isWeights=*/true);
  }

  void load(const LoweredProgram &lowered, const std::string &path) override {
    giveWeights(lowered);
    loaded.insert(resolved(path));
    unknownEncodings.insert(lowered.program.model);
    if (isMadeByScript(path))
      return;
    if (const std::string name = rt::findNan(rt::readWeights(path, manifestOf(lowered)));
        !name.empty())
      session.diagnostics().warning(statement, fmt::format("`{}` in this file holds NaN", name));
    store.put(lowered, {}, rt::readEncoding(path));
    trained.erase(lowered.program.model);
    unknownEncodings.erase(lowered.program.model);
  }

private:
  static fs::path resolved(const fs::path &path) { return rt::OutputGuard::canonicalPath(path); }

  void giveWeights(const LoweredProgram &lowered) {
    for (const auto &[name, identity] : lowered.identities)
      valued.insert(identity);
  }

  /// Nothing if it comes from a file that does not exist yet.
  std::optional<schema::EncodingT> encodingOf(const LoweredProgram &lowered) const {
    if (unknownEncodings.contains(lowered.program.model))
      return std::nullopt;
    return trained.contains(lowered.program.model) ? schema::encodingOf(*lowered.program.dataset)
                                                   : store.encodingOf(lowered);
  }

  bool isMadeByScript(const fs::path &path) const {
    return written.contains(resolved(path)) || guard.isInRun(path);
  }

  /// A script may write a file and read it later, and may save weights over those it has loaded.
  void willWrite(const fs::path &path, bool isWeights) {
    const bool wasLoaded = loaded.contains(resolved(path));
    const bool isOwn = written.contains(resolved(path));
    written.insert(resolved(path));
    guard.check(path);
    if (wasLoaded ? !isWeights : wasRead.contains(resolved(path)) && !isOwn)
      rt::fail("writing `{}` would replace a file that the script has read", path.string());
  }

  rt::OutputGuard guard;
  WeightStore store;
  std::set<int64_t> valued;
  std::set<std::string> trained, unknownEncodings;
  std::set<fs::path> written, loaded, wasRead;
};

} // namespace

rt::OutputGuard guardOutputs(Session &session) {
  InputFinder finder(session);
  finder.walk();
  return finder.guard;
}

void rehearse(Session &session, const fs::path &runDir) { Rehearsal(session, runDir).walk(); }

} // namespace voltaic::driver
