// A run's result, as text and as JSON.
#include "runtime/support/Json.h"
#include "runtime/train/Train.h"

namespace voltaic::rt {

std::string_view statusName(Outcome outcome) {
  constexpr std::array kNames = {"finished", "stopped_early", "paused", "interrupted"};
  return kNames[static_cast<size_t>(outcome)];
}

void printResult(const TrainResult &result, bool json) {
  if (result.isOfOtherRank)
    return;
  if (json) {
    fmt::print("{}\n", toText(Json{{"status", statusName(result.outcome)},
                                   {"step", result.step},
                                   {"total_steps", result.totalSteps},
                                   {"metrics", metricsToJson(result.metrics)},
                                   {"fingerprint", result.fingerprint},
                                   {"reproducible", result.isReproducible},
                                   {"run_dir", result.folder.string()}}));
  } else {
    if (result.complete())
      printMetrics(result.metrics, false);
    else
      fmt::print("{} after step {} of {}; continue with --resume\n", statusName(result.outcome),
                 result.step, result.totalSteps);
    fmt::print("fingerprint: {}{}\n", result.fingerprint,
               result.isReproducible ? "" : " (with oneDNN, which does not promise the same bits)");
  }
  std::fflush(stdout);
}

} // namespace voltaic::rt
