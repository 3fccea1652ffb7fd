#include "runtime/abi/Upgrade.h"

#include <gtest/gtest.h>

namespace voltaic::schema {
namespace {

EntryT &addEntry(ManifestT &manifest, std::string name) {
  EntryT &entry = *manifest.entries.emplace_back(std::make_unique<EntryT>());
  entry.name = std::move(name);
  return entry;
}

TEST(Upgrade, EachNameOfAbi1GivesItsKey) {
  using enum EntryKind;
  const std::pair<std::string, EntryKey> names[] = {
      {"init_weights", {InitWeights}},
      {"compute", {Compute}},
      {"compute_data", {ComputeData}},
      {"infer.7", {Infer, 0, BatchForm::Short, 7}},
      {"evaluate.length16", {Evaluate, 16}},
      {"train.rows8", {Train, 0, BatchForm::Distinct, 8}},
      {"share/train", {Train, 0, BatchForm::Full, 0, true}},
      {"share/train.length16.5", {Train, 16, BatchForm::Short, 5, true}},
      {"trainer", {}}};
  for (const auto &[name, key] : names)
    EXPECT_EQ(parseAbi1Name(name), key) << name;
}

TEST(Upgrade, AWeightNamedLikeAnEntryIsNoEntry) {
  ManifestT manifest;
  addEntry(manifest, "import.train");
  addEntry(manifest, "export.train");
  manifest.state.emplace_back(std::make_unique<StateTensorT>())->export_entry = 1;
  upgradeFromAbi1(manifest);
  EXPECT_EQ(manifest.entries[0]->kind, EntryKind::ImportState);
  EXPECT_EQ(manifest.entries[1]->kind, EntryKind::ExportState);
  EXPECT_EQ(findEntry(manifest, {EntryKind::Train}), nullptr);
}

TEST(Upgrade, AnEntryThatTookWholeBatchesStillDoes) {
  ManifestT manifest;
  for (const char *name : {"train", "evaluate", "infer"})
    addEntry(manifest, name);
  manifest.program = std::make_unique<ProgramT>();
  manifest.program->whole_batch_entries = {"train", "evaluate"};
  auto &reason = manifest.program->whole_batch_reasons.emplace_back(std::make_unique<SettingT>());
  reason->name = "evaluate";
  reason->value = "net.vt:7 sums over the rows";
  upgradeFromAbi1(manifest);
  EXPECT_TRUE(takesWholeBatches(*manifest.entries[0]));
  EXPECT_EQ(manifest.entries[1]->padding_obstacle, "net.vt:7 sums over the rows");
  EXPECT_FALSE(takesWholeBatches(*manifest.entries[2]));
}

TEST(Upgrade, ACheckThatShowsItsValueGetsItsOwnRole) {
  ManifestT manifest;
  EntryT &entry = addEntry(manifest, "train");
  for (const char *message : {"an index is out of range", "the target {value} is above 1"}) {
    PortT &port = *entry.outputs.emplace_back(std::make_unique<PortT>());
    port.role = Role::BadIndex;
    port.name = message;
  }
  upgradeFromAbi1(manifest);
  EXPECT_EQ(entry.outputs[0]->role, Role::BadIndex);
  EXPECT_EQ(entry.outputs[1]->role, Role::BadValue);
}

} // namespace
} // namespace voltaic::schema
