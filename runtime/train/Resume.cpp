#include "runtime/train/Resume.h"

#include "runtime/support/Console.h"

namespace voltaic::rt {

std::string requireResumable(Trainer &trainer, const RunWriter &writer,
                             const std::optional<schema::CheckpointT> &checkpoint,
                             const RunOptions &options) {
  Identity &identity = trainer.identity;
  const int64_t totalSteps = trainer.stepper.state.totalSteps;
  std::string correctedSince;
  // A run may go on if its script is the same and only the compiler has changed the model.
  const auto acceptCorrections = [&](Identity &earlier) {
    if (earlier.release == identity.release || identity.hasModelOf(earlier))
      return;
    if (writer.manifest.hasSourceOf(trainer.program) ||
        (writer.manifest.earlierIdentity && options.recordsSameProgram &&
         options.recordsSameProgram(writer.folder.path()))) {
      earlier.adopt(Identity::kModel, identity);
      correctedSince = earlier.release;
    }
  };

  const std::string name = writer.folder.path().string();
  if (checkpoint) {
    Identity earlier = identityOf(*checkpoint);
    acceptCorrections(earlier);
    if (options.continuesEarlierTrain &&
        identity.valueOf(Identity::kStart) != earlier.valueOf(Identity::kStart))
      fail("cannot resume {}: the `train` before it now ends on other weights; move that folder "
           "away to train on from them",
           name);
    // The script may since have saved the result over the weights that it loads.
    if ((checkpoint->loop->stopped_early || checkpoint->loop->step == totalSteps) &&
        identity.adopt(Identity::kStart, earlier))
      warn(fmt::format("the starting weights have changed, but {} is complete, so its result "
                       "stands",
                       name));
    identity.requireSameAs(earlier, name);
    if (checkpoint->loop->step > totalSteps)
      fail("cannot resume {}: it has reached step {}, but is now to end at step {}", name,
           checkpoint->loop->step, totalSteps);
  } else if (writer.folder.holdsRun()) {
    // Starting over loses nothing only if this same run died before its first checkpoint.
    auto earlier = writer.manifest.earlierIdentity;
    if (!earlier || writer.manifest.earlierStep != 0)
      fail("cannot resume {}: it has no checkpoint", name);
    acceptCorrections(*earlier);
    identity.requireSameAs(*earlier, name);
  }
  return correctedSince;
}

} // namespace voltaic::rt
