// A fixture that gives each test an empty working directory and an empty cache.
#pragma once

#include "compiler/driver/script/CompilationUnit.h"

#include <gmock/gmock.h>
#include <llvm/Support/FileSystem.h>

#include <deque>

namespace voltaic::driver {

/// Declares a small model `net` and a dataset `noise`, in four lines.
inline const std::string kDeclarations = "model net\n    layers 2 1\ndataset noise\n    rows 8\n";
inline const std::string kTrain = "train net on noise\n    steps 2\n";

class Workspace : public testing::Test {
protected:
  void SetUp() override {
    ASSERT_FALSE(llvm::sys::fs::createUniqueDirectory("voltaic-driver", folder));
    std::filesystem::current_path(folder.c_str());
    setenv("XDG_CACHE_HOME", std::filesystem::absolute("cache").c_str(), /*replace=*/1);
  }

  void TearDown() override {
    std::filesystem::current_path(start);
    std::filesystem::remove_all(folder.c_str());
  }

  CompilationUnit &unitOf(const std::string &text, frontend::Options options = {}) {
    return units.emplace_back("test.vt", text, std::move(options));
  }

  CompilationUnit &evaluated(const std::string &text, frontend::Options options = {}) {
    CompilationUnit &unit = unitOf(text, std::move(options));
    EXPECT_TRUE(unit.evaluate()) << lang::render(unit.diagnostics());
    return unit;
  }

private:
  std::filesystem::path start = std::filesystem::current_path();
  llvm::SmallString<128> folder;
  std::deque<CompilationUnit> units;
};

} // namespace voltaic::driver
