#include "compiler/pipeline/Compile.h"

#include <gtest/gtest.h>
#include <mlir/Parser/Parser.h>

namespace voltaic::testing {
namespace {

constexpr std::string_view kHashedGraph = R"(
  vt.state weight "w" : tensor<3xf32>
  func.func @train(%w: tensor<3xf32> {vt.state = "w"}, %x: tensor<2x3xf32> {vt.port = #vt.port<input>})
      -> (tensor<3xf32> {vt.state = "w"}, tensor<i32> {vt.port = #vt.port<bad_index "too far">})
      attributes {vt.entry = #vt.entry<train>} {
    %rate = vt.constant dense<0.5> : tensor<3xf32>
    %total = vt.reduce sum_chains %x [0] : tensor<2x3xf32> to tensor<3xf32>
    %change = vt.mul %total, %rate : tensor<3xf32>
    %next = vt.sub %w, %change : tensor<3xf32>
    %check = vt.constant dense<0> : tensor<i32>
    return %next, %check : tensor<3xf32>, tensor<i32>
  })";

/// The hash of the graph above, with the first `from` replaced by `to`.
std::string hashAfterEdit(std::string_view from, std::string_view to,
                          pipeline::HashScope scope = pipeline::HashScope::Bits) {
  std::string text(kHashedGraph);
  text.replace(text.find(from), from.size(), to);
  auto context = pipeline::makeContext();
  auto graph = mlir::parseSourceString<mlir::ModuleOp>(text, context.get());
  if (!graph)
    throw std::runtime_error("the edited graph does not parse");
  return pipeline::hashGraph(*graph, scope);
}

/// Stored runs hold hashes made by this rule, so the value must never be updated.
constexpr std::string_view kStoredHash =
    "91b0e20b678c80384fb4bcd7035f2d7e658c87acfbb0bf66cd8c019e55ed8d6c";

TEST(GraphHash, IgnoresWhatCannotChangeTheBits) {
  EXPECT_EQ(hashAfterEdit("", ""), kStoredHash);
  EXPECT_EQ(hashAfterEdit("@train", "@another_label"), kStoredHash);
  EXPECT_EQ(hashAfterEdit("%rate =", "\n\n%rate ="), kStoredHash);
  EXPECT_EQ(hashAfterEdit("%next =", "%unused = vt.neg %w : tensor<3xf32> %next ="), kStoredHash);
  EXPECT_EQ(hashAfterEdit("too far", "another message"), kStoredHash);
  EXPECT_EQ(hashAfterEdit("dense<0> ", "dense<1> "), kStoredHash);
}

TEST(GraphHash, SeesWhatCanChangeTheBits) {
  EXPECT_NE(hashAfterEdit("0.5", "0.50000006"), kStoredHash);
  EXPECT_NE(hashAfterEdit("vt.sub", "vt.add"), kStoredHash);
  EXPECT_NE(hashAfterEdit("%w, %change", "%change, %w"), kStoredHash);
  EXPECT_NE(hashAfterEdit("sum_chains", "sum_lanes"), kStoredHash);
  EXPECT_NE(hashAfterEdit("port<input>", "port<target>"), kStoredHash);
  EXPECT_NE(hashAfterEdit("entry<train>", "entry<evaluate>"), kStoredHash);
}

TEST(GraphHash, ALibraryIsAlsoToldApartByItsChecksAndAnnotationsButNotItsMessages) {
  constexpr auto kScope = pipeline::HashScope::Library;
  EXPECT_EQ(hashAfterEdit("too far", "another message", kScope), hashAfterEdit("", "", kScope));
  EXPECT_NE(hashAfterEdit("dense<0> ", "dense<1> ", kScope), hashAfterEdit("", "", kScope));
  EXPECT_NE(hashAfterEdit("{vt.entry", "{vt.rows_alike, vt.entry", kScope),
            hashAfterEdit("", "", kScope));
}

} // namespace
} // namespace voltaic::testing
