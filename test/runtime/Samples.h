// Tensors, models and the bytes of files, for the tests and the fuzzers.
#pragma once

#include "runtime/weights/Weights.h"

#include <fmt/core.h>

namespace voltaic::rt {

inline Tensor floats(std::string name, std::vector<int64_t> shape,
                     const std::vector<float> &values) {
  return Tensor::of(std::move(name), schema::DType::F32, std::move(shape), values);
}

/// A tensor of any type, from the bits of its elements.
inline Tensor bits(std::string name, schema::DType type, std::vector<int64_t> shape,
                   const std::vector<uint32_t> &values) {
  return Tensor::of(std::move(name), type, std::move(shape), values);
}

/// An NPY file of version 1.
inline std::string npy(std::string_view type, std::string_view shape, std::string_view body,
                       bool columnMajor = false) {
  const std::string header = fmt::format("{{'descr': '{}', 'fortran_order': {}, 'shape': {}, }}\n",
                                         type, columnMajor ? "True" : "False", shape);
  return fmt::format("\x93NUMPY\x01{0}{1}{0}{2}{3}", '\0', static_cast<char>(header.size()), header,
                     body);
}

template <typename T>
std::string bytesOf(const std::vector<T> &values) {
  return {reinterpret_cast<const char *>(values.data()), values.size() * sizeof(T)};
}

inline std::string safetensors(const std::string &header, size_t dataBytes) {
  return bytesOf<uint64_t>({header.size()}) + header + std::string(dataBytes, 0);
}

inline std::string voltFile(const Weights &tensors) {
  std::string bytes = "VOLT" + bytesOf<uint32_t>({1, 1}) + "m" +
                      bytesOf<uint32_t>({static_cast<uint32_t>(tensors.size())});
  for (const Tensor &tensor : tensors)
    bytes += bytesOf<uint32_t>({static_cast<uint32_t>(tensor.name.size())}) + tensor.name +
             bytesOf<uint32_t>({2, static_cast<uint32_t>(tensor.shape[0]),
                                static_cast<uint32_t>(tensor.shape[1]),
                                static_cast<uint32_t>(tensor.size())}) +
             bytesOf(tensor.bytes);
  return bytes;
}

inline schema::ManifestT modelOf(const Weights &weights) {
  schema::ManifestT model;
  for (const Tensor &tensor : weights) {
    auto &place = model.state.emplace_back(std::make_unique<schema::StateTensorT>());
    place->name = tensor.name;
    place->type = tensor.type;
    place->shape = tensor.shape;
  }
  return model;
}

} // namespace voltaic::rt
