// The layouts are those of the PTX manual, which calls four neighbouring lanes a group.
#include "test/standin/kernel/Matrix.h"

#include <cstdint>
#include <cstring>

namespace voltaic::standin {

void loadMatrices(const WarpFragments &lanes) {
  for (int lane = 0; lane < kWarpSize; ++lane)
    for (int matrix = 0; matrix < 4; ++matrix)
      lanes[lane]->sums[matrix] = lanes[8 * matrix + lane / 4]->left[lane % 4];
}

void multiplyMatrices(const WarpFragments &lanes) {
  constexpr int kTerms = 32;
  int8_t rows[16][kTerms];
  int8_t columns[8][kTerms];
  for (int lane = 0; lane < kWarpSize; ++lane) {
    const int group = lane / 4;
    const int term = 4 * (lane % 4);
    for (int word = 0; word < 4; ++word)
      std::memcpy(&rows[group + 8 * (word % 2)][term + 16 * (word / 2)], &lanes[lane]->left[word],
                  4);
    for (int word = 0; word < 2; ++word)
      std::memcpy(&columns[group][term + 16 * word], &lanes[lane]->right[word], 4);
  }
  for (int lane = 0; lane < kWarpSize; ++lane)
    for (int word = 0; word < 4; ++word) {
      const int8_t *row = rows[lane / 4 + 8 * (word / 2)];
      const int8_t *column = columns[2 * (lane % 4) + word % 2];
      // The sum wraps.
      unsigned sum = lanes[lane]->sums[word];
      for (int term = 0; term < kTerms; ++term)
        sum += row[term] * column[term];
      lanes[lane]->sums[word] = static_cast<int>(sum);
    }
}

} // namespace voltaic::standin
