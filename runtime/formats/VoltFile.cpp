#include "runtime/formats/Formats.h"
#include "runtime/support/Console.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"

#include <fmt/format.h>

#include <map>
#include <set>

namespace voltaic::rt {
namespace {

constexpr uint32_t kVersion = 1;

/// Reads a count and then that many items, once it is known that the file holds them.
template <typename Items>
Items readCounted(File &file) {
  const uint64_t count = file.read<uint32_t>();
  const uint64_t bytes = count * sizeof(typename Items::value_type);
  if (bytes > file.size() - file.position())
    fail("{} is cut short", file.path().string());
  Items items(count, 0);
  file.read(items.data(), bytes);
  return items;
}

std::map<std::string, Tensor> readTensors(const std::filesystem::path &path) {
  File file(path, "rb");
  file.seek(kVoltMagic.size());
  if (const auto version = file.read<uint32_t>(); version != kVersion)
    fail("{} is a Volta file of version {}, but only version {} can be read", path.string(),
         version, kVersion);
  readCounted<std::string>(file); // The model's name.

  std::map<std::string, Tensor> tensors;
  for (auto left = file.read<uint32_t>(); left > 0; --left) {
    const auto name = readCounted<std::string>(file);
    const auto shape = readCounted<std::vector<uint32_t>>(file);
    const auto values = readCounted<std::vector<float>>(file);
    tensors[name] = Tensor::of(name, schema::DType::F32, {shape.begin(), shape.end()}, values);
    if (shape.size() != 2 || uint64_t{shape[0]} * shape[1] != values.size())
      fail("{}: the shape of tensor {} contradicts its {} values", path.string(), excerpt(name),
           values.size());
  }
  if (file.position() != file.size())
    fail("{} has {} bytes after its last tensor", path.string(), file.size() - file.position());
  return tensors;
}

std::vector<float> transposed(const Tensor &matrix) {
  const int64_t rows = matrix.shape[0];
  const int64_t columns = matrix.shape[1];
  std::vector<float> values(matrix.size());
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < columns; ++column)
      values[column * rows + row] = matrix.as<float>()[row * columns + column];
  return values;
}

/// The name and shape under which Volta stores one of the model's tensors.
std::pair<std::string, std::vector<int64_t>> voltaForm(const schema::StateTensorT &tensor,
                                                       const std::filesystem::path &path) {
  const std::vector<int64_t> &shape = tensor.shape;
  const bool inLayers = tensor.name.starts_with("layers.");
  if (inLayers && tensor.name.ends_with(".weight") && shape.size() == 2)
    return {fmt::format("weight_{}_{}", shape[1], shape[0]), {shape[1], shape[0]}};
  if (inLayers && tensor.name.ends_with(".bias") && shape.size() == 1)
    return {fmt::format("bias_{}", shape[0]), {1, shape[0]}};
  fail("{} is a Volta file, which fits only a model with `layers`; this one has `{}`",
       path.string(), tensor.name);
}

} // namespace

Weights readVoltFile(const std::filesystem::path &path, const schema::ManifestT &model) {
  const std::map<std::string, Tensor> stored = readTensors(path);
  std::set<std::string> used;
  Weights weights;
  std::string faults;
  for (const auto &tensor : model.state) {
    if (tensor->kind == schema::StateKind::OptimizerState || tensor->name.starts_with("norms."))
      continue;
    const auto [name, shape] = voltaForm(*tensor, path);
    const auto found = stored.find(name);
    used.insert(name);
    if (found == stored.end() || found->second.shape != shape || tensor->type != found->second.type)
      faults += fmt::format("\n  it has no `{}` of shape [{}], which the model needs for `{}`",
                            name, fmt::join(shape, ", "), tensor->name);
    else
      weights.push_back(
          Tensor::of(tensor->name, tensor->type, tensor->shape, transposed(found->second)));
  }
  for (const auto &[name, tensor] : stored)
    if (!used.contains(name))
      faults += fmt::format("\n  it holds {}, which fits no layer", excerpt(name));
  if (!faults.empty())
    fail("the Volta file {} does not fit the model:{}", path.string(), faults);
  return weights;
}

} // namespace voltaic::rt
