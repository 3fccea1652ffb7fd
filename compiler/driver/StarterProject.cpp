// The files that `voltaic init` writes.
#include "compiler/driver/NewScripts.h"

#include <fmt/core.h>

namespace voltaic::driver {
namespace {

constexpr const char *kModel =
    R"(# Tells which of three rings a point lies in. Train it with `voltaic run model.vt`.
width = 32

# For a table of your own, change the file and the column.
dataset points
    source "rings.csv"
    label_col "ring"
    shuffle true
    val_split 0.2
    standardize true

model net
    first = linear(points.shape[0], width)
    second = linear(width, width)
    head = linear(width, points.num_classes)

    fn forward(x)
        return head(gelu(second(gelu(first(x)))))

train net on points
    epochs 60
    optimizer adamw
    lr cosine(2e-2, warmup=20)
)";

constexpr const char *kConfig =
    R"(# Another experiment with the same script: `voltaic run --config wider.yaml`.
program: model.vt
seed: 1
width: 64
train:
  epochs: 120
)";

/// Makes a table of the points of a grid, with gaps between the rings.
std::string ringsTable() {
  constexpr int kReach = 15;
  std::string table = "x,y,ring\n";
  for (int x = -kReach; x <= kReach; ++x) {
    for (int y = -kReach; y <= kReach; ++y) {
      const int square = x * x + y * y;
      const char *ring = square <= 25                     ? "inner"
                         : square >= 49 && square <= 100  ? "middle"
                         : square >= 144 && square <= 225 ? "outer"
                                                          : nullptr;
      if (ring)
        table += fmt::format("{:.1f},{:.1f},{}\n", x / 10.0, y / 10.0, ring);
    }
  }
  return table;
}

} // namespace

std::vector<std::pair<std::string, std::string>> starterProject() {
  return {{"model.vt", kModel}, {"rings.csv", ringsTable()}, {"wider.yaml", kConfig}};
}

} // namespace voltaic::driver
