// What planning and code generation know of a processor. Nothing here can change a result.
#pragma once

#include <llvm/ADT/StringRef.h>

#include <array>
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

  /// Whether the target only adds an instruction for int8 products to another.
  bool hasDotProducts() const {
    return byteProducts == ByteProducts::X86Vnni || byteProducts == ByteProducts::ArmDot;
  }

  /// Returns a target with this one's vectors and microtiles, but `other`'s instructions.
  Target loweredTo(const Target &other) const;
};

/// The targets of each architecture, best first.
inline constexpr std::array<llvm::StringLiteral, 6> kTargetNames{
    "x86-64-v4-vnni", "x86-64-v4", "x86-64-v3-vnni", "x86-64-v3", "aarch64-dot", "aarch64"};
/// These test the schedules of AVX-512 and VNNI on a processor without them.
inline constexpr std::array<llvm::StringLiteral, 3> kLoweredTargetNames{
    "x86-64-v4-vnni-on-v3", "x86-64-v4-on-v3", "x86-64-v3-vnni-on-v3"};

std::optional<Target> findTarget(llvm::StringRef name);

} // namespace voltaic::schedule
