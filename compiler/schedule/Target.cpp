#include "compiler/schedule/Target.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/Support/MathExtras.h>

#include <algorithm>

namespace voltaic::schedule {

int64_t Target::panelWidthFor(int64_t size) const {
  return std::clamp<int64_t>(llvm::PowerOf2Ceil(size), lanes, panelWidth);
}

Target Target::loweredTo(const Target &other) const {
  Target lowered = *this;
  lowered.name += "-on-" + other.name;
  lowered.triple = other.triple;
  lowered.tuneCpu = other.tuneCpu;
  lowered.features = other.features;
  return lowered;
}

std::optional<Target> findTarget(llvm::StringRef name) {
  constexpr int64_t kKibibyte = 1024;
  if (name == "x86-64-v3")
    return Target{.name = name.str(),
                  .triple = "x86_64-unknown-linux-gnu",
                  .tuneCpu = "x86-64-v3",
                  .features = {"avx2", "fma"},
                  .lanes = 8,
                  .accumulators = 12,
                  .panelWidth = 16,
                  .cacheBytes = 256 * kKibibyte};
  if (name == "x86-64-v4")
    return Target{.name = name.str(),
                  .triple = "x86_64-unknown-linux-gnu",
                  .tuneCpu = "x86-64-v4",
                  .features = {"avx2", "fma", "avx512f", "avx512vl", "avx512dq", "avx512bw"},
                  .lanes = 16,
                  .accumulators = 24,
                  .panelWidth = 32,
                  .cacheBytes = 1024 * kKibibyte};
  auto extended = [&](llvm::StringRef base, const char *feature, ByteProducts products) {
    Target target = *findTarget(base);
    target.name = name.str();
    target.features.emplace_back(feature);
    target.byteProducts = products;
    return target;
  };
  if (name == "x86-64-v3-vnni")
    return extended("x86-64-v3", "avxvnni", ByteProducts::X86Vnni);
  if (name == "x86-64-v4-vnni")
    return extended("x86-64-v4", "avx512vnni", ByteProducts::X86Vnni);
  if (name == "aarch64-dot")
    return extended("aarch64", "dotprod", ByteProducts::ArmDot);
  if (llvm::is_contained(kLoweredTargetNames, name)) {
    Target target = findTarget(name.rsplit("-on-").first)->loweredTo(*findTarget("x86-64-v3"));
    target.name = name.str();
    return target;
  }
  if (name == "aarch64")
    return Target{.name = name.str(),
                  .triple = "aarch64-unknown-linux-gnu",
                  .tuneCpu = "generic",
                  .features = {"neon"},
                  .lanes = 4,
                  .accumulators = 20,
                  .panelWidth = 16,
                  .cacheBytes = 512 * kKibibyte,
                  .byteProducts = ByteProducts::ArmPairs};
  return std::nullopt;
}

} // namespace voltaic::schedule
