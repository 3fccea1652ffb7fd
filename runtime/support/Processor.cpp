#include "runtime/support/Processor.h"

#include "runtime/support/Cgroup.h"

#include <fmt/core.h>
#include <sched.h>
#if defined(__x86_64__)
#include <cpuid.h>
#else
#include <sys/auxv.h>
#endif

#include <algorithm>
#include <cfenv>
#include <fstream>
#include <set>
#include <vector>

namespace voltaic::rt {
namespace {

std::vector<int> allowedProcessors() {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
    return {0};
  std::vector<int> processors;
  for (int processor = 0; processor < CPU_SETSIZE; ++processor)
    if (CPU_ISSET(processor, &allowed))
      processors.push_back(processor);
  return processors;
}

/// A core is known by the first logical processor on it.
int coreOf(int processor) {
  std::ifstream siblings(
      fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", processor));
  int first = 0;
  return siblings >> first ? first : processor;
}

#if defined(__x86_64__)
/// The C runtimes of older systems leave this feature out of `__builtin_cpu_supports`.
bool hasAvxVnni() {
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax & bit_AVXVNNI) != 0;
}
#endif

} // namespace

bool hasCpuFeature(std::string_view feature) {
#if defined(__x86_64__)
  return (feature == "avx2" && __builtin_cpu_supports("avx2")) ||
         (feature == "fma" && __builtin_cpu_supports("fma")) ||
         (feature == "avx512f" && __builtin_cpu_supports("avx512f")) ||
         (feature == "avx512vl" && __builtin_cpu_supports("avx512vl")) ||
         (feature == "avx512dq" && __builtin_cpu_supports("avx512dq")) ||
         (feature == "avx512bw" && __builtin_cpu_supports("avx512bw")) ||
         (feature == "avx512vnni" && __builtin_cpu_supports("avx512vnni")) ||
         (feature == "avxvnni" && hasAvxVnni());
#else
  return feature == "neon" || (feature == "dotprod" && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0);
#endif
}

int availableProcessors() { return static_cast<int>(allowedProcessors().size()); }

int defaultThreadCount() {
  std::set<int> cores;
  for (int processor : allowedProcessors())
    cores.insert(coreOf(processor));
  return static_cast<int>(std::min<int64_t>(std::ssize(cores), readCgroupLimits().processors));
}

void resetFloatingPointMode() { std::fesetenv(FE_DFL_ENV); }

} // namespace voltaic::rt
