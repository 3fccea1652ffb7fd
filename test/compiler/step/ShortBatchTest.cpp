// A short batch gives exactly what a program compiled for that many rows gives.
#include "test/compiler/frontend/Harness.h"

#include <fmt/format.h>
#include <llvm/ADT/STLExtras.h>

#include <random>

namespace voltaic::frontend::test {
namespace {

constexpr int64_t kFullRows = 6;
constexpr int64_t kRowWidth = 12;

// Each layer is an expression of `h`, whose shape is [B, 3, 4], and keeps that shape.

constexpr std::array kRowWiseLayers = {
    "tanh(dense(h))",
    "norm(h)",
    "recurrent(h)",
    "attend(h)",
    "dropout(h, 0.3)",
    "h + normal(h.shape) * w",
    "reshape(dense(reshape(h, [-1, 4])), [B, 3, 4])",
    "reshape((reshape(h, [-1, 4]).T * w[:, none]).T, h.shape)",
    "transpose(transpose(h, [1, 0, 2]) * w, [1, 0, 2])",
    "transpose(transpose(h, [2, 1, 0]) + w[:, none, none], [2, 1, 0])",
    "vmap(dense)(h)",
    "vmap(slope)(h)",
    "vmap(vmap(slope), in_axes=1, out_axis=1)(h)",
    "grad(sum(sin(h * w)), h)",
    "scan(follow, zeros([B, 4]), h, axis=1)[1]",
    "scan(alone, none, h)[1]",
    "h + h[arange(B), argmax(h[:, :, 0], 1)][:, none]",
    "h[arange(B)[:, none], argmax(h, 2) % 3] * w",
    "h * (1 + arange(B)[:, none, none])",
    "h + table[argmax(h, 2)]",
};

constexpr std::array kBatchWiseLayers = {
    "h / B",
    "h - mean(h, 0)",
    "h - max(h, 0)",
    "batch_norm(h)",
    "cumsum(h, 0)",
    "h[::-1] * w",
    "h + table[:B][:, none]",
    "h + sum(ones_like(h) * w, 0)",
    "h * centred(w * arange(B)[:, none, none])",
    "h + transpose(normal([3, B, 4]), [1, 0, 2]) * w",
    "h * split(dense(normal([2 * B, 4])), 2)[1][:, none]",
    "centred(vmap(slope)(h))",
    "h + centred(vmap(weight_slope)(h)[:, none])",
    "h + grad(sum(h * w), w)",
    "h + grad(sum(h + w), w)",
    "einsum(\"ab,btw->atw\", softmax(flatten(h) @ flatten(h).T), h)",
    "scan(follow, zeros([3, 4]), h)[1]",
    "-h if B == 4 else h",
    "h * (1 + B % 2)",
    "h * min(B, 3)",
};

constexpr std::string_view kRandomModel = R"(
model net
    w = param(normal([4]))
    table = param(normal([8, 4]))
    dense = linear(4, 4)
    norm = layernorm(4)
    batch_norm = batchnorm(3)
    recurrent = gru(4, 4)
    attend = multihead_attention(4, 2, dropout=0.2)
    fn weight_slope(row)
        return grad(sum(tanh(row * w)), w)
    fn slope(row)
        return row * weight_slope(row)
    fn follow(carry, item)
        carry = tanh(dense(carry) + item)
        return [carry, carry]
    fn alone(nothing, row)
        return [none, tanh(dense(row))]
    fn centred(z)
        return z - mean(z, 0)
    fn forward(x)
        B = x.shape[0]
        h = x * w
{}        return h
dataset d
    inputs zeros([{}, 3, 4])
    targets zeros([{}, 3, 4])
    batch {}
train net on d
    optimizer sgd
    lr 0.5
)";

std::string randomScript(const std::string &layers, int64_t rows, int64_t batch) {
  return fmt::format(kRandomModel, layers, rows, rows, batch);
}

bool isPadded(const Machine &machine, const std::string &entry) {
  return !machine.script.program().graph.get().lookupSymbol(entry)->hasAttr(
      vt::kPaddingObstacleAttr);
}

/// Calls the entry that the runtime would choose. The padding is NaN, so that any use of it shows.
Tensors callWithRows(Machine &machine, const std::string &entry, Tensors inputs, int64_t rows) {
  inputs["live_rows"] = {static_cast<double>(rows)};
  const std::string exact = fmt::format("{}.{}", entry, rows);
  if (machine.script.program().graph.get().lookupSymbol(exact))
    return machine.call(exact, inputs);
  EXPECT_TRUE(isPadded(machine, entry)) << entry;
  for (const char *port : {"input", "target"})
    inputs[port].resize(kFullRows * kRowWidth, NAN);
  return machine.call(entry, inputs);
}

void expectSameAsOwnProgram(const std::string &layers, int64_t rows, bool isRowWise,
                            std::mt19937 &random) {
  SCOPED_TRACE(fmt::format("{} rows of\n{}", rows, layers));
  Machine own(randomScript(layers, rows, rows));
  Machine larger(randomScript(layers, kFullRows + rows, kFullRows));
  const Machine withoutShortBatch(randomScript(layers, kFullRows, kFullRows));
  Tensors inputs{{"key0", {static_cast<double>(random() % 1000)}}};
  for (const char *port : {"input", "target"})
    for (int64_t index = 0; index < rows * kRowWidth; ++index)
      inputs[port].push_back(static_cast<double>(random() % 2001) / 1000 - 1);

  for (const std::string entry : {"train", "evaluate", "infer"}) {
    // The runtime also pads sizes that the compiler has not seen.
    EXPECT_EQ(isPadded(withoutShortBatch, entry), isPadded(larger, entry)) << entry;
    EXPECT_TRUE(isPadded(larger, entry) || !isRowWise) << entry;
    Tensors found = callWithRows(larger, entry, inputs, rows);
    for (const auto &[name, expected] : own.call(entry, inputs)) {
      if (name.starts_with("bad_index") || name.starts_with("row_"))
        continue;
      found[name].resize(expected.size());
      EXPECT_EQ(found[name], expected) << entry << " " << name;
    }
    EXPECT_EQ(larger.state, own.state) << entry;
  }
}

std::string layerLine(std::string_view layer) { return fmt::format("        h = {}\n", layer); }

TEST(ShortBatches, EachLayerGivesTheBitsOfItsOwnProgram) {
  std::mt19937 random(1);
  for (const char *layer : kRowWiseLayers)
    for (const int64_t rows : {1, 4})
      expectSameAsOwnProgram(layerLine(layer), rows, /*isRowWise=*/true, random);
  for (const char *layer : kBatchWiseLayers)
    expectSameAsOwnProgram(layerLine(layer), 4, /*isRowWise=*/false, random);
}

TEST(ShortBatches, ASizeThatShowsOnlyInOneRowIsCompiledToo) {
  EXPECT_FALSE(isPadded(Machine(randomScript(layerLine("h * min(B, 2)"), kFullRows + 1, kFullRows)),
                        "train"));
}

TEST(ShortBatches, RandomProgramsGiveTheBitsOfTheirOwnPrograms) {
  const char *wanted = std::getenv("VOLTAIC_TEST_SEEDS");
  for (int seed = 0; seed < (wanted ? std::stoi(wanted) : 40); ++seed) {
    std::mt19937 random(seed);
    std::string layers;
    bool isRowWise = true;
    for (int depth = 0; depth < 3; ++depth) {
      const bool mixes = random() % 5 == 0;
      isRowWise &= !mixes;
      layers += layerLine(mixes ? kBatchWiseLayers.at(random() % kBatchWiseLayers.size())
                                : kRowWiseLayers.at(random() % kRowWiseLayers.size()));
    }
    if (random() % 5 == 0)
      layers += "        record(\"level\", mean(h))\n";
    SCOPED_TRACE(fmt::format("seed {}", seed));
    expectSameAsOwnProgram(layers, 1 + static_cast<int64_t>(random() % (kFullRows - 1)),
                           isRowWise && layers.find("record") == std::string::npos, random);
  }
}

} // namespace
} // namespace voltaic::frontend::test
