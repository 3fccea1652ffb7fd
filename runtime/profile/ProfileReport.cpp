// A profile as text and as JSON.
#include "runtime/profile/Profile.h"
#include "runtime/support/Json.h"

#include <fmt/format.h>

namespace voltaic::rt {
namespace {

/// In billions a second. Nothing where the amount is unknown.
std::optional<double> rate(double amount, double seconds) {
  return amount > 0 && seconds > 0 ? std::optional(amount / seconds / 1e9) : std::nullopt;
}

double gflopsOf(const Profile &profile) {
  return rate(static_cast<double>(profile.flopsPerStep), profile.secondsPerStep).value_or(0);
}

std::string placeOf(const KernelProfile &kernel) {
  return kernel.file.empty() ? "-" : fmt::format("{}:{}", kernel.file, kernel.line);
}

std::string summaryAsText(const Profile &profile) {
  const std::string device = profile.gpu
                                 ? profile.gpu->card.name
                                 : fmt::format("{}, {} thread{}", profile.variant, profile.threads,
                                               profile.threads == 1 ? "" : "s");
  std::string text = fmt::format("{} on {}: the mean of {} step{}\n", profile.model, device,
                                 profile.steps, profile.steps == 1 ? "" : "s");
  if (!profile.deviceChoice.empty())
    text += fmt::format("  {}\n", profile.deviceChoice);
  text += fmt::format("  {:.4g} ms a step\n"
                      "  {:.0f} rows a second\n"
                      "  {:.1f} GFLOP/s, {:.0f}% of the {} of {:.1f}\n",
                      profile.secondsPerStep * 1e3, profile.rowsPerSecond, gflopsOf(profile),
                      100 * gflopsOf(profile) / profile.peakGflops,
                      profile.gpu ? "nominal peak" : "FMA ceiling", profile.peakGflops);
  if (profile.gpu)
    text +=
        fmt::format("  {} of GPU memory, {}; {} of the card's {} were in use\n",
                    showBytes(profile.gpu->allocatedBytes),
                    profile.gpu->streamsData ? "with the data streamed" : "the data included",
                    showBytes(profile.gpu->usedBytes), showBytes(profile.gpu->card.memoryBytes));
  else
    text += fmt::format("  {} of state and {} of temporaries\n", showBytes(profile.stateBytes),
                        showBytes(profile.arenaBytes));
  return text + fmt::format("  {} of host memory at the peak\n", showBytes(profile.peakHostBytes));
}

double totalOf(const Profile &profile, double KernelProfile::*figure) {
  double total = 0;
  for (const KernelProfile &kernel : profile.kernels)
    total += kernel.*figure;
  return total;
}

std::string kernelsAsText(const Profile &profile) {
  size_t nameWidth = std::string_view("kernel").size();
  size_t placeWidth = std::string_view("source").size();
  for (const KernelProfile &kernel : profile.kernels) {
    nameWidth = std::max(nameWidth, kernel.kernel.size());
    placeWidth = std::max(placeWidth, placeOf(kernel).size());
  }
  const auto row = [&](const std::string &name, const std::string &place, const auto &...figures) {
    return fmt::format("  {:{}}  {:{}}  {:>8}  {:>5}  {:>9}  {:>6}  {:>7}  {:>8}  {:>7}  {:>7}\n",
                       name, nameWidth, place, placeWidth, figures...);
  };
  const auto shown = [](std::optional<double> value) {
    return value ? fmt::format("{:.1f}", *value) : "-";
  };
  const auto share = [](double part, double whole) {
    return part > 0 ? fmt::format("{:.1f}%", 100 * part / whole) : "-";
  };
  const double total = totalOf(profile, &KernelProfile::seconds);
  std::string text = fmt::format("kernels, timed one at a time: {:.4g} ms a step", total * 1e3);
  if (!profile.gpu)
    text += fmt::format(", of which the average thread waits {:.3g}",
                        totalOf(profile, &KernelProfile::waitingSeconds) * 1e3);
  text += "\n" + row("kernel", "source", "launches", "tiles", "ms", "share", "waiting", "GFLOP/s",
                     "of peak", "GB/s");
  for (const KernelProfile &kernel : profile.kernels) {
    const std::optional<double> gflops = rate(kernel.flops, kernel.seconds);
    text += row(kernel.kernel, placeOf(kernel), fmt::format("{:g}", kernel.launches),
                fmt::format("{:.0f}", kernel.tiles / kernel.launches),
                fmt::format("{:.4f}", kernel.seconds * 1e3), share(kernel.seconds, total),
                share(kernel.waitingSeconds, kernel.seconds), shown(gflops),
                share(gflops.value_or(0), profile.peakGflops),
                shown(rate(kernel.traffic, kernel.seconds)));
  }
  return text;
}

Json toJson(const KernelProfile &kernel) {
  const auto orNull = [](std::optional<double> value) { return value ? Json(*value) : Json(); };
  return {{"kernel", kernel.kernel},
          {"file", kernel.file.empty() ? Json() : Json(kernel.file)},
          {"line", kernel.file.empty() ? Json() : Json(kernel.line)},
          {"launches_per_step", kernel.launches},
          {"tiles_per_launch", kernel.tiles / kernel.launches},
          {"ms_per_step", kernel.seconds * 1e3},
          {"waiting_ms_per_step", kernel.waitingSeconds * 1e3},
          {"flops_per_step", kernel.flops},
          {"gflops", orNull(rate(kernel.flops, kernel.seconds))},
          {"gb_per_second", orNull(rate(kernel.traffic, kernel.seconds))}};
}

Json toJson(const GpuProfile &gpu) {
  return {{"name", gpu.card.name},
          {"architecture", gpu.card.architecture},
          {"driver_cuda", cuda::showCudaVersion(gpu.card.driverVersion)},
          {"memory_bytes", gpu.card.memoryBytes},
          {"allocated_bytes", gpu.allocatedBytes},
          {"used_bytes", gpu.usedBytes},
          {"data", gpu.streamsData ? "streamed" : "resident"}};
}

Json toJson(const Profile &profile) {
  Json json = {{"model", profile.model}, {"device", profile.gpu ? "cuda" : "cpu"}};
  if (!profile.deviceChoice.empty())
    json["device_choice"] = profile.deviceChoice;
  if (profile.gpu)
    json["gpu"] = toJson(*profile.gpu);
  else
    json.update({{"variant", profile.variant},
                 {"threads", profile.threads},
                 {"state_bytes", profile.stateBytes},
                 {"arena_bytes", profile.arenaBytes},
                 {"waiting_ms_per_step", totalOf(profile, &KernelProfile::waitingSeconds) * 1e3}});
  json.update({{"steps", profile.steps},
               {"ms_per_step", profile.secondsPerStep * 1e3},
               {"rows_per_second", profile.rowsPerSecond},
               {"flops_per_step", profile.flopsPerStep},
               {"gflops", gflopsOf(profile)},
               {"peak_gflops", profile.peakGflops},
               {"peak_host_bytes", profile.peakHostBytes},
               {"kernels", Json::array()}});
  for (const KernelProfile &kernel : profile.kernels)
    json["kernels"].push_back(toJson(kernel));
  return json;
}

} // namespace

std::string describeProfile(const Profile &profile, bool json) {
  return json ? toText(toJson(profile)) + "\n" : summaryAsText(profile) + kernelsAsText(profile);
}

} // namespace voltaic::rt
