// The readers and the writer of weight files.
#pragma once

#include "runtime/formats/Listing.h"

#include <functional>

namespace voltaic::rt {

class File;

constexpr uint64_t kMaxWeightsHeaderBytes = 100'000'000;
constexpr std::string_view kGgufMagic = "GGUF";

/// These list the tensors of one file, in the order in which their values are stored.
Listing listGguf(const std::filesystem::path &file);
Listing listSafetensors(const std::filesystem::path &file);

Weights readSafetensors(const std::filesystem::path &file);
/// Writes the file atomically. `preprocessing` is JSON for the metadata, and may be empty.
void writeSafetensors(const std::filesystem::path &file, const Weights &weights,
                      const std::string &preprocessing);
/// The same for an empty file, which the caller commits. `onWritten` gets each tensor's index as
/// soon as its values are not needed any more.
void writeSafetensors(File &file, const Weights &weights, const std::string &preprocessing,
                      const std::function<void(size_t)> &onWritten);

/// Returns the preprocessing in the file's metadata as JSON, or an empty string.
std::string readSafetensorsPreprocessing(const std::filesystem::path &file);

constexpr std::string_view kVoltMagic = "VOLT";

/// Volta names tensors by their shape, so the model is needed to tell which layer each is of.
Weights readVoltFile(const std::filesystem::path &file, const schema::ManifestT &model);

} // namespace voltaic::rt
