// Writes the runs' logs as a Zarr store.
#include "compiler/driver/history/Export.h"
#include "compiler/driver/support/Text.h"
#include "runtime/support/File.h"

#include <unistd.h>

#include <cmath>

namespace voltaic::driver {
namespace {

constexpr int kLayoutVersion = 1;
/// Both Zarr 2 and Zarr 3 read this format.
constexpr int kZarrFormat = 2;

class Store {
public:
  explicit Store(fs::path root) : root(std::move(root)) {}

  void addGroup(const fs::path &path, const Json &attributes) {
    describe(path / ".zgroup", {{"zarr_format", kZarrFormat}});
    describe(path / ".zattrs", attributes);
  }

  /// Writes the values, of which there must be some, as one uncompressed chunk.
  template <typename T>
  void addArray(const fs::path &path, const std::vector<T> &values) {
    static_assert(sizeof(T) == 8);
    constexpr bool kIsReal = std::is_floating_point_v<T>;
    const Json shape = Json::array({values.size()});
    describe(path / ".zarray", {{"zarr_format", kZarrFormat},
                                {"shape", shape},
                                {"chunks", shape},
                                {"dtype", kIsReal ? "<f8" : "<i8"},
                                {"fill_value", kIsReal ? Json("NaN") : Json()},
                                {"order", "C"},
                                {"compressor", nullptr},
                                {"filters", nullptr}});
    // This attribute makes xarray take `step` for the axis of the other arrays.
    describe(path / ".zattrs", {{"_ARRAY_DIMENSIONS", Json::array({"step"})}});
    write(path / "0", {reinterpret_cast<const char *>(values.data()), values.size() * sizeof(T)});
  }

private:
  void describe(const fs::path &path, const Json &json) const {
    // Readers of this format expect ASCII.
    write(path, json.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) + "\n");
  }

  void write(const fs::path &path, std::string_view content) const {
    fs::create_directories((root / path).parent_path());
    rt::File file(root / path, "wb");
    file.write(content);
    file.flush();
  }

  fs::path root;
};

void addSplit(Store &store, const fs::path &group, const std::vector<rt::LogLine> &lines) {
  std::vector<int64_t> steps, epochs;
  std::map<std::string, std::vector<double>> columns;
  for (const rt::LogLine &line : lines) {
    for (const rt::Metric &metric : line.metrics)
      columns.try_emplace(metric.name, lines.size(), NAN).first->second[steps.size()] =
          metric.value;
    steps.push_back(line.step);
    epochs.push_back(line.epoch);
  }
  store.addGroup(group, Json::object());
  store.addArray(group / "step", steps);
  store.addArray(group / "epoch", epochs);
  for (const auto &[name, values] : columns)
    store.addArray(group / toFileName(name), values);
}

void fill(Store store, const std::vector<RunRecord> &runs) {
  const std::vector<std::string> names = shortNames(runs);
  store.addGroup("", {{"voltaic_export_version", kLayoutVersion}});
  for (size_t index = 0; index < runs.size(); ++index) {
    const fs::path group = toFileName(names[index]);
    Json attributes = {{"run", names[index]}};
    attributes.update(runs[index].manifest);
    store.addGroup(group, attributes);
    std::map<std::string, std::vector<rt::LogLine>> splits;
    for (const rt::LogLine &line : runs[index].readLog())
      splits[line.split].push_back(line);
    for (const auto &[split, lines] : splits)
      addSplit(store, group / split, lines);
  }
}

} // namespace

void writeZarr(const fs::path &store, const std::vector<RunRecord> &runs) {
  if (fs::exists(fs::symlink_status(store)))
    rt::fail("`{}` exists, and a Zarr store replaces nothing; remove it or choose another name",
             store.string());
  const fs::path staging =
      fmt::format("{}.{}{}", store.string(), getpid(), rt::AtomicFile::kUnfinishedSuffix);
  std::error_code error;
  if (!fs::create_directory(staging, error))
    rt::fail("cannot write `{}`: {}", store.string(),
             error ? error.message() : staging.string() + " is in the way");
  try {
    fill(Store(staging), runs);
    fs::rename(staging, store);
  } catch (...) {
    fs::remove_all(staging, error);
    throw;
  }
}

} // namespace voltaic::driver
