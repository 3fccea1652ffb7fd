// A profile as text and as JSON.
#include "runtime/profile/Profile.h"
#include "runtime/support/Counted.h"
#include "runtime/support/Json.h"

namespace voltaic::rt {
namespace {

/// Returns billions a second, or nothing if the amount is unknown.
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
  const DeviceInfo &device = profile.device;
  std::string text = fmt::format(
      "{} on {}: the mean of {}\n", profile.model,
      device.isHost() ? device.target + ", " + counted(device.threads, "thread") : device.name,
      counted(profile.steps, "step"));
  if (!profile.deviceChoice.empty())
    text += fmt::format("  {}\n", profile.deviceChoice);
  text += fmt::format("  {:.4g} ms a step\n"
                      "  {:.0f} rows a second\n"
                      "  {:.1f} GFLOP/s, {:.0f}% of the {} of {:.1f}\n",
                      profile.secondsPerStep * 1e3, profile.rowsPerSecond, gflopsOf(profile),
                      100 * gflopsOf(profile) / profile.peakGflops,
                      device.isHost() ? "FMA ceiling" : "nominal peak", profile.peakGflops);
  if (!device.isHost())
    text += fmt::format("  {} of GPU memory, {}; {} of the card's {} were in use\n",
                        showBytes(profile.memory.allocatedBytes),
                        profile.streamsData ? "with the data streamed" : "the data included",
                        showBytes(profile.memory.usedBytes), showBytes(device.memoryBytes));
  else
    text += fmt::format("  {} of state and {} of temporaries\n", showBytes(device.stateBytes),
                        showBytes(device.arenaBytes));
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
  if (profile.device.isHost())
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

Json toJson(const Profile &profile) {
  const DeviceInfo &device = profile.device;
  Json json = {{"model", profile.model}, {"device", device.backend}};
  if (!profile.deviceChoice.empty())
    json["device_choice"] = profile.deviceChoice;
  if (device.isHost())
    json.update({{"variant", device.target},
                 {"threads", device.threads},
                 {"state_bytes", device.stateBytes},
                 {"arena_bytes", device.arenaBytes},
                 {"waiting_ms_per_step", totalOf(profile, &KernelProfile::waitingSeconds) * 1e3}});
  else
    json["gpu"] = {{"name", device.name},
                   {"architecture", device.architecture},
                   {"driver_" + device.backend, device.driverVersion},
                   {"memory_bytes", device.memoryBytes},
                   {"allocated_bytes", profile.memory.allocatedBytes},
                   {"used_bytes", profile.memory.usedBytes},
                   {"data", profile.streamsData ? "streamed" : "resident"}};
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
