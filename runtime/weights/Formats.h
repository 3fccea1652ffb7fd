// The readers behind `readWeights`.
#pragma once

#include "runtime/weights/Weights.h"

namespace voltaic::rt {

Weights readSafetensors(const std::filesystem::path &file);

/// The encoding in its metadata, as text. Empty if there is none.
std::string readSafetensorsEncoding(const std::filesystem::path &file);

constexpr std::string_view kVoltMagic = "VOLT";

/// Volta names tensors by shape, so it takes the model to know which layers they belong to.
Weights readVoltFile(const std::filesystem::path &file, const schema::ManifestT &model);

} // namespace voltaic::rt
