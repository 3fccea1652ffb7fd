// The readers behind `readWeights`.
#pragma once

#include "runtime/formats/Listing.h"

namespace voltaic::rt {

constexpr uint64_t kLongestWeightsHeader = 100'000'000;
constexpr std::string_view kGgufMagic = "GGUF";

/// These list one file, in the order of its values.
Listing listGguf(const std::filesystem::path &file);
Listing listSafetensors(const std::filesystem::path &file);

Weights readSafetensors(const std::filesystem::path &file);

/// The encoding in its metadata, as text. Empty if there is none.
std::string readSafetensorsEncoding(const std::filesystem::path &file);

constexpr std::string_view kVoltMagic = "VOLT";

/// Volta names tensors by shape, so it takes the model to know which layers they belong to.
Weights readVoltFile(const std::filesystem::path &file, const schema::ManifestT &model);

} // namespace voltaic::rt
