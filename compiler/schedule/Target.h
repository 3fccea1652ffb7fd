// What planning and code generation know of a processor. Nothing here can change a result.
#pragma once

#include <llvm/ADT/StringRef.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace voltaic::schedule {

/// The instructions that add up products of bytes.
enum class ByteProducts {
  /// `vpmaddubsw`, `vpmaddwd` and `vpaddd`.
  X86Pairs,
  /// `vpdpbusd`.
  X86Vnni,
  /// `smull`, `smlal` and `sadalp`.
  ArmPairs,
  /// `sdot`.
  ArmDot
};

struct Target {
  std::string name;
  std::string triple;
  /// The processor that instructions are scheduled for. It adds no instruction to `features`.
  std::string tuneCpu;
  /// The instruction set extensions, in LLVM's spelling, which the manifest shares.
  std::vector<std::string> features;
  /// The accumulators in one vector register.
  int64_t lanes;
  /// The vector registers that a microtile may fill with sums.
  int64_t accumulators;
  /// The elements across a microtile, and so across a panel of a long axis.
  int64_t panelWidth;
  /// The smallest level-2 cache of one core among the processors with this instruction set.
  int64_t cacheBytes;
  ByteProducts byteProducts = ByteProducts::X86Pairs;
  /// The part of a desktop processor's level-3 cache that a step can count on.
  int64_t sharedCacheBytes = 12 << 20;
  /// A kernel with this many operations repays the time that unrolled code takes to compile.
  int64_t hotOperations = 8'000'000;
  /// For each launch site, the tactic that measurements have found best. May be empty.
  std::vector<uint8_t> tactics = {};

  /// Short axes get narrower panels, so that less of each is padding.
  int64_t panelWidthFor(int64_t size) const;

  /// Returns a target with this one's vectors and microtiles, but `other`'s instructions.
  Target loweredTo(const Target &other) const;
};

/// The names are `x86-64-v3`, `x86-64-v4`, `aarch64`, and `x86-64-v4-on-v3`, which tests the
/// schedules of AVX-512 on a processor without it.
std::optional<Target> findTarget(llvm::StringRef name);

} // namespace voltaic::schedule
