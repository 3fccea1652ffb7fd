#include "runtime/runs/Provenance.h"

#include "runtime/support/Json.h"
#include "runtime/support/Text.h"

#include <sys/utsname.h>

#include <fstream>

namespace voltaic::rt {
namespace {

/// Returns null if the kernel does not name the processor, as on most ARM machines.
Json processorName() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line);)
    if (line.starts_with("model name"))
      return trim(std::string_view(line).substr(line.find(':') + 1));
  return nullptr;
}

/// Hides the command of `--on-metrics`, since it may hold a password and manifests get shared.
Json commandLine() {
  const std::string listens = "--on-metrics";
  Json words = Json::array();
  std::ifstream arguments("/proc/self/cmdline");
  for (std::string word; std::getline(arguments, word, '\0');) {
    if (word.starts_with(listens + "="))
      word = listens + "=...";
    words.push_back(!words.empty() && words.back() == listens ? "..." : word);
  }
  return words;
}

Json describeHost(const Device &device) {
  utsname system{};
  uname(&system);
  Json host = {{"name", system.nodename},
               {"system", fmt::format("{} {}", system.sysname, system.release)},
               {"machine", system.machine},
               {"processor", processorName()},
               {"device", device.info().backend},
               {"code", device.info().target}};
  if (const DeviceInfo &info = device.info(); info.isHost())
    host["threads"] = info.threads;
  else
    host.update({{"gpu", info.name}, {"driver_" + info.backend, info.driverVersion}});
  return host;
}

/// The working directory's commit, or null outside a repository.
Json describeGit() {
  // NOLINTNEXTLINE(bugprone-command-processor): the command is a constant.
  std::FILE *git = popen("git --no-optional-locks status --porcelain=v2 --branch "
                         "--untracked-files=no 2>/dev/null",
                         "re");
  if (!git)
    return nullptr;
  constexpr std::string_view kCommit = "# branch.oid ";
  std::string commit;
  bool dirty = false;
  for (char buffer[4096]; std::fgets(buffer, sizeof buffer, git);) {
    const std::string_view line = buffer;
    if (line.starts_with(kCommit))
      commit = line.substr(kCommit.size(), line.size() - kCommit.size() - 1);
    dirty |= !line.starts_with('#');
  }
  return pclose(git) == 0 ? Json{{"commit", commit}, {"dirty", dirty}} : Json();
}

} // namespace

Json describeProcess(const Device &device) {
  std::error_code unknown;
  return {{"command", commandLine()},
          {"directory", std::filesystem::current_path(unknown).string()},
          {"versions",
           {{"compiler", device.artifact().manifest().compiler_version},
            {"runtime", VOLTAIC_VERSION},
            {"abi", VOLTAIC_ABI_VERSION},
            {"numerics", VOLTAIC_NUMERICS_VERSION}}},
          {"host", describeHost(device)},
          {"git", describeGit()}};
}

} // namespace voltaic::rt
