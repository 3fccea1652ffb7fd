#include "runtime/runs/RunFiles.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"
#include "tools/voltaic/Commands.h"
#include "tools/voltaic/FirstSteps.h"
#include "tools/voltaic/Output.h"

#include <llvm/Support/Program.h>
#include <llvm/Support/raw_ostream.h>

namespace voltaic::driver {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kModel =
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

constexpr std::string_view kConfig =
    R"(# Another experiment with the same script: `voltaic run --config wider.yaml`.
program: model.vt
seed: 1
width: 64
train:
  epochs: 120
)";

/// The points of a grid, with gaps between the rings.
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

void create(const fs::path &file, std::string_view content) {
  if (fs::exists(fs::symlink_status(file)))
    return printLine(fmt::format("kept {}, which exists", file.string()));
  rt::writeFile(file, content);
  printLine(fmt::format("created {}", file.string()));
}

} // namespace

int init(const fs::path &folder) {
  if (!folder.empty())
    rt::makeFolder(folder);
  create(folder / "model.vt", kModel);
  create(folder / "rings.csv", ringsTable());
  create(folder / "wider.yaml", kConfig);
  std::string next = "next: voltaic run ";
  llvm::raw_string_ostream words(next);
  llvm::sys::printArg(words, (folder / "model.vt").string(), /*Quote=*/false);
  printLine(next);
  return kSuccess;
}

} // namespace voltaic::driver
