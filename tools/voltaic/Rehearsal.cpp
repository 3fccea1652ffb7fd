#include "tools/voltaic/Rehearsal.h"

#include "runtime/weights/Weights.h"

#include <set>

namespace voltaic::driver {
namespace {

namespace fs = std::filesystem;

/// Knows which statement it is serving, and goes on after one that fails.
class WalkingHost : public IdleHost {
public:
  explicit WalkingHost(Session &session) : session(session) {}

  void walk() {
    for (const frontend::Action &action : session.script().actions) {
      statement = action.span;
      try {
        action.perform(*this);
      } catch (const std::runtime_error &error) {
        session.diagnostics().error(statement, error.what());
      }
    }
  }

protected:
  Session &session;
  lang::Span statement;
};

class Rehearsal : public WalkingHost {
public:
  Rehearsal(Session &session, const fs::path &runDir)
      : WalkingHost(session), runDir(runDir.empty() ? runDir : resolved(runDir)) {}

  void train(const LoweredProgram &lowered) override { withWeights.insert(lowered.program.model); }

  void inferFile(const LoweredProgram &, const std::string &input,
                 const std::string &output) override {
    if (resolved(input) == resolved(output))
      rt::fail("the predictions would replace their own input, `{}`", input);
    const bool inputIsMade = isMadeByScript(input);
    willWrite(output);
    if (!inputIsMade && !fs::exists(input))
      rt::fail("cannot read `{}`: there is no such file", input);
  }

  void save(const LoweredProgram &lowered, const std::string &path) override {
    if (!withWeights.contains(lowered.program.model))
      session.diagnostics().warning(
          statement, fmt::format("`{}` has not been trained or loaded, so this saves its initial "
                                 "weights",
                                 lowered.program.model));
    willWrite(path);
  }

  void load(const LoweredProgram &lowered, const std::string &path) override {
    withWeights.insert(lowered.program.model);
    if (!isMadeByScript(path))
      rt::readWeights(path, manifestOf(lowered));
  }

private:
  static fs::path resolved(const fs::path &path) {
    std::error_code error;
    fs::path canonical = fs::weakly_canonical(fs::absolute(path), error);
    return error ? path : canonical;
  }

  bool isInRunDir(const fs::path &path) const {
    return !runDir.empty() && resolved(path).string().starts_with((runDir / "").string());
  }

  bool isMadeByScript(const fs::path &path) const {
    return written.contains(resolved(path)) || isInRunDir(path);
  }

  void willWrite(const fs::path &path) {
    written.insert(resolved(path));
    if (isSameFile(path, session.file().name()))
      rt::fail("writing `{}` would replace this script", path.string());
    for (const auto &lowered : session.script().programs)
      if (const auto &dataset = lowered->program.dataset)
        if (isSameFile(path, dataset->source) || isSameFile(path, dataset->test_source))
          rt::fail("writing `{}` would replace the data of `{}`", path.string(), dataset->name);
    if (fs::is_directory(path))
      rt::fail("cannot write `{}`: it is a folder", path.string());
    if (path.has_parent_path() && !fs::is_directory(path.parent_path()) && !isInRunDir(path))
      rt::fail("cannot write `{}`: there is no folder `{}`", path.string(),
               path.parent_path().string());
  }

  fs::path runDir;
  std::set<std::string> withWeights;
  std::set<fs::path> written;
};

class LoadFinder : public WalkingHost {
public:
  LoadFinder(Session &session, std::string model) : WalkingHost(session), model(std::move(model)) {}

  void load(const LoweredProgram &lowered, const std::string &) override {
    if (lowered.program.model == model)
      session.diagnostics()
          .warning(statement, "these weights are not part of the compiled library")
          .help("give them to `voltaic-rt` with `--weights`, or use `voltaic run`");
  }

private:
  std::string model;
};

} // namespace

void rehearse(Session &session, const fs::path &runDir) { Rehearsal(session, runDir).walk(); }

void warnOfLoads(Session &session, const std::string &model) { LoadFinder(session, model).walk(); }

} // namespace voltaic::driver
