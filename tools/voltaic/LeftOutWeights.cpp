#include "tools/voltaic/LeftOutWeights.h"

#include "tools/voltaic/WalkingHost.h"

#include <set>

namespace voltaic::driver {
namespace {

class LeftOutFinder : public WalkingHost {
public:
  LeftOutFinder(Session &session, const LoweredProgram &compiled)
      : WalkingHost(session), model(compiled.program.model),
        trains(compiled.program.training != nullptr) {
    for (const auto &[name, identity] : compiled.identities)
      own.insert(identity);
  }

  void load(const LoweredProgram &lowered, const std::string &) override {
    warnIfShared(lowered, "these weights are not part of the compiled library");
  }

  void train(const LoweredProgram &lowered) override {
    hasStarted |= lowered.program.model == model;
    if (trains && !hasStarted)
      warnIfShared(lowered, "what this trains is not part of the compiled library");
  }

private:
  void warnIfShared(const LoweredProgram &giver, const char *message) {
    if (std::ranges::none_of(giver.identities, [&](auto &it) { return own.contains(it.second); }))
      return;
    const std::string file =
        giver.program.model == model
            ? "their file"
            : fmt::format("the file that `voltaic run` writes for a `save {}` after this", model);
    session.diagnostics()
        .warning(statement, message)
        .help(fmt::format("give {} to {} with `--weights`, or to Python's `model.init`", file,
                          trains ? "the library's `train`" : "`compile` or `voltaic-rt`"));
  }

  std::string model;
  bool trains;
  std::set<int64_t> own;
  bool hasStarted = false;
};

} // namespace

void warnOfLeftOutWeights(Session &session, const LoweredProgram &compiled) {
  LeftOutFinder(session, compiled).walk();
}

} // namespace voltaic::driver
