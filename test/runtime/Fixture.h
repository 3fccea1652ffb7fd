#pragma once

#include "runtime/data/Data.h"
#include "runtime/exec/Artifact.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"
#include "test/runtime/Samples.h"

#include <gmock/gmock.h>

#include <random>

/// Expects `statement` to throw an `Error` whose message contains `text`.
#define EXPECT_FAILS(statement, text)                                                              \
  EXPECT_THAT([&] { statement; }, testing::ThrowsMessage<Error>(testing::HasSubstr(text)))

namespace voltaic::rt {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// Runs each test offline, in an empty folder of its own.
class InScratchFolder : public testing::Test {
protected:
  InScratchFolder() {
    if (!mkdtemp(folder.data()))
      fail("cannot create {}", folder);
    fs::current_path(folder);
    setenv("VOLTAIC_OFFLINE", "1", 1);
  }
  ~InScratchFolder() override {
    std::error_code ignored;
    fs::current_path(previous, ignored);
    fs::remove_all(folder, ignored);
  }

  static std::string put(const fs::path &file, std::string_view content) {
    fs::create_directories(fs::absolute(file).parent_path());
    File(file, "wb").write(content);
    return file.string();
  }

private:
  fs::path previous = fs::current_path();
  std::string folder = testing::TempDir() + "voltaic-XXXXXX";
};

inline fs::path artifactFile(const std::string &name = "linear") {
  return fs::path(ARTIFACT_FOLDER) / (name + ".so");
}

inline std::vector<double> valuesOf(const Array &array) {
  std::vector<double> values;
  for (int64_t index = 0; index < array.size(); ++index)
    values.push_back(array.at(index));
  return values;
}

inline std::vector<double> inputsOf(const Split &split, size_t input = 0) {
  return valuesOf(*split.rows->inputs.at(input).array);
}

inline std::vector<double> targetsOf(const Split &split) {
  return valuesOf(*split.rows->target.array);
}

/// Weights for the hand-written artifact.
inline Weights line(float first, float second, float bias) {
  return {floats("layers.0.bias", {1}, {bias}), floats("layers.0.weight", {1, 2}, {first, second})};
}

/// `bytes` cut short, or with one byte changed.
inline std::string damage(std::string bytes, std::mt19937 &random) {
  const size_t place = random() % bytes.size();
  if (random() % 4 == 0)
    bytes.resize(place);
  else
    bytes[place] = static_cast<char>(bytes[place] ^ (1 + random() % 255));
  return bytes;
}

/// Whether `read` throws an `Error`. Any other exception fails the test.
template <typename Read>
bool refuses(Read read) {
  try {
    read();
    return false;
  } catch (const Error &) {
    return true;
  }
}

template <typename Action>
std::string stderrOf(Action action) {
  testing::internal::CaptureStderr();
  EXPECT_NO_THROW(action());
  return testing::internal::GetCapturedStderr();
}

} // namespace voltaic::rt
