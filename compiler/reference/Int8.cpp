#include "compiler/reference/Int8.h"

#include <cmath>
#include <limits>
#include <numeric>

namespace voltaic::reference {
namespace {

constexpr size_t kRunLength = 16;
constexpr float kLargestInteger = 127;
constexpr float kLeastPeak = 0x1p-100F;

void rotateRun(llvm::MutableArrayRef<float> run) {
  for (size_t place : {3, 7, 11, 12, 13, 14})
    run[place] = -run[place];
  for (size_t distance = 1; distance < kRunLength; distance *= 2)
    for (size_t place = 0; place < kRunLength; ++place)
      if ((place & distance) == 0) {
        const float first = run[place];
        const float second = run[place + distance];
        run[place] = first + second;
        run[place + distance] = first - second;
      }
}

} // namespace

QuantizedBlock::QuantizedBlock(llvm::ArrayRef<float> terms, bool isNarrow) {
  std::vector<float> rotated = terms.vec();
  rotated.resize(llvm::alignTo(terms.size(), kRunLength));
  for (size_t first = 0; first < rotated.size(); first += kRunLength)
    rotateRun({&rotated[first], kRunLength});

  float peak = 0;
  for (auto [place, term] : llvm::enumerate(rotated)) {
    const float partner = isNarrow ? rotated[place ^ (kRunLength / 2)] : 0;
    const float magnitude = std::abs(term) + std::abs(partner);
    if (!std::isfinite(magnitude)) {
      scale = std::numeric_limits<float>::quiet_NaN();
      return;
    }
    peak = std::max(peak, magnitude);
  }
  if (peak < kLeastPeak)
    return;
  // Each factor's scale undoes a half of the rotation's gain of 16.
  scale = peak / (4 * kLargestInteger);
  for (auto [integer, term] : llvm::zip(integers, rotated))
    integer = static_cast<int8_t>(std::nearbyint(term * (kLargestInteger / peak)));
}

float multiplyBlocks(const QuantizedBlock &a, const QuantizedBlock &b) {
  const int32_t sum =
      std::inner_product(a.integers.begin(), a.integers.end(), b.integers.begin(), int32_t{0});
  return static_cast<float>(sum) * (a.scale * b.scale);
}

} // namespace voltaic::reference
