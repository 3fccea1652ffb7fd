// Describes a checkpoint for `voltaic info`, as text or as JSON.
#include "runtime/formats/Checkpoint.h"
#include "runtime/support/Json.h"
#include "schema/checkpoint_generated.h"

namespace voltaic::rt {
namespace {

std::string_view purposeName(schema::Purpose purpose) {
  if (purpose == schema::Purpose::Weight)
    return "weight";
  return purpose == schema::Purpose::BestWeight ? "best weight" : "optimizer state";
}

std::string checkpointAsText(const schema::CheckpointT &index) {
  std::string text = fmt::format("checkpoint of model {} at step {} of {}\n", index.model,
                                 index.loop->step, index.total_steps);
  for (const auto &fact : index.identity)
    text += fmt::format("  {}: {}\n", fact->name, fact->value);
  // The width is capped so that one huge name cannot lengthen every line.
  constexpr size_t kMaxColumnWidth = 100;
  size_t widest = 0;
  for (const auto &tensor : index.tensors)
    widest = std::max(widest, std::min(tensor->name.size(), kMaxColumnWidth));
  text += "tensors\n";
  for (const auto &tensor : index.tensors)
    text += fmt::format("  {:{}}  {:15}  [{}]\n", tensor->name, widest,
                        purposeName(tensor->purpose), fmt::join(tensor->shape, ", "));
  return text;
}

Json checkpointAsJson(const schema::CheckpointT &index) {
  Json json = {
      {"model", index.model}, {"step", index.loop->step}, {"total_steps", index.total_steps}};
  for (const auto &fact : index.identity)
    json["identity"][fact->name] = fact->value;
  for (const auto &tensor : index.tensors)
    json["tensors"].push_back({{"name", tensor->name},
                               {"purpose", purposeName(tensor->purpose)},
                               {"shape", tensor->shape}});
  return json;
}

} // namespace

std::string describeCheckpoint(const std::filesystem::path &file, bool json) {
  const schema::CheckpointT index = readCheckpointIndex(file);
  return json ? toText(checkpointAsJson(index)) + "\n" : checkpointAsText(index);
}

} // namespace voltaic::rt
