#include "runtime/data/NamedSets.h"

#include "runtime/core/Error.h"
#include "runtime/data/Idx.h"

#include <fmt/format.h>

#include <array>
#include <cstdlib>
#include <optional>

namespace voltaic::rt {
namespace {

namespace fs = std::filesystem;

struct NamedSet {
  std::string_view name;
  std::string_view torchvisionFolder;
  std::string_view systemFolder;
  std::string_view origin;
};

constexpr std::array kSets = {
    NamedSet{"mnist", "MNIST/raw", "/usr/share/datasets/mnist",
             "https://ossci-datasets.s3.amazonaws.com/mnist/"},
    NamedSet{"fashion_mnist", "FashionMNIST/raw", "/usr/share/datasets/fashion-mnist",
             "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/ (or install Debian's "
             "package dataset-fashion-mnist)"}};

// The two sets have one layout.
constexpr std::array<std::string_view, 4> kFileNames = {
    "train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte",
    "t10k-labels-idx1-ubyte"};
constexpr int64_t kSide = 28;
constexpr int64_t kClasses = 10;
constexpr int64_t kPublishedRows = 60000;

using Files = std::array<fs::path, kFileNames.size()>;

const NamedSet &findSet(const std::string &name) {
  for (const NamedSet &set : kSets)
    if (set.name == name)
      return set;
  fail("the dataset `{}` is not supported yet; the named sets are mnist and fashion_mnist", name);
}

fs::path environmentPath(const char *variable) {
  const char *value = std::getenv(variable);
  return value ? value : "";
}

fs::path cacheFolder(const NamedSet &set) {
  fs::path root = environmentPath("XDG_CACHE_HOME");
  if (root.empty())
    root = environmentPath("HOME") / ".cache";
  return root / "voltaic/datasets" / set.name;
}

std::vector<fs::path> foldersUnder(const fs::path &root, const NamedSet &set) {
  if (root.empty())
    return {};
  return {root / set.name, root / set.torchvisionFolder};
}

/// $VOLTAIC_DATA itself is left out: the sets' files have the same names, so it could be either.
std::vector<fs::path> commonFolders(const NamedSet &set) {
  std::vector<fs::path> folders = foldersUnder(environmentPath("VOLTAIC_DATA"), set);
  folders.push_back(cacheFolder(set));
  folders.emplace_back(set.systemFolder);
  return folders;
}

/// The file as published, unpacked, or unpacked by a tool that spells it `train-images.idx3-ubyte`.
fs::path findFile(const fs::path &folder, std::string_view name) {
  std::string dotted(name);
  dotted[dotted.find("-idx")] = '.';
  std::error_code ignored;
  for (const std::string &spelling : {fmt::format("{}.gz", name), std::string(name), dotted})
    if (fs::is_regular_file(folder / spelling, ignored))
      return folder / spelling;
  return {};
}

std::optional<Files> findFiles(const std::vector<fs::path> &folders) {
  for (const fs::path &folder : folders) {
    Files files;
    std::vector<std::string_view> missing;
    for (size_t index = 0; index < files.size(); ++index) {
      files[index] = findFile(folder, kFileNames[index]);
      if (files[index].empty())
        missing.push_back(kFileNames[index]);
    }
    if (missing.empty())
      return files;
    if (missing.size() < files.size())
      fail("{} lacks {}.gz", folder.string(), fmt::join(missing, ".gz, "));
  }
  return std::nullopt;
}

std::optional<Files> locate(const schema::DatasetT &dataset, std::vector<std::string> &warnings) {
  const NamedSet &set = findSet(dataset.named);
  if (!dataset.source.empty()) {
    std::vector<fs::path> folders = foldersUnder(dataset.source, set);
    folders.insert(folders.begin(), dataset.source);
    if (auto files = findFiles(folders))
      return files;
  }
  auto files = findFiles(commonFolders(set));
  if (files && !dataset.source.empty())
    warnings.push_back(fmt::format("{} holds no files of {}; using those in {}", dataset.source,
                                   set.name, files->front().parent_path().string()));
  return files;
}

[[noreturn]] void failMissing(const schema::DatasetT &dataset) {
  const NamedSet &set = findSet(dataset.named);
  fail("cannot find the files of {0}, and downloading is not supported yet\n"
       "  get   {1}.gz\n"
       "  from  {2}\n"
       "  and put them in {3}, in $VOLTAIC_DATA/{0} or in {4}",
       set.name, fmt::join(kFileNames, ".gz, "), set.origin,
       dataset.source.empty() ? "the dataset's `source` folder" : dataset.source,
       cacheFolder(set).string());
}

int64_t countImages(const std::vector<int64_t> &shape, const fs::path &file) {
  if (shape.size() != 3 || shape[0] == 0 || shape[1] != kSide || shape[2] != kSide)
    fail("{0} should hold images of {1} by {1} pixels, but has the shape [{2}]", file.string(),
         kSide, fmt::join(shape, ", "));
  return shape[0];
}

Rows readRows(const fs::path &imageFile, const fs::path &labelFile) {
  IdxArray images = readIdx(imageFile);
  const IdxArray labels = readIdx(labelFile);
  Rows rows;
  rows.count = countImages(images.shape, imageFile);
  if (labels.shape != std::vector{rows.count})
    fail("{} should hold {} labels, one for each image, but has the shape [{}]", labelFile.string(),
         rows.count, fmt::join(labels.shape, ", "));
  rows.pixels = std::move(images.bytes);
  rows.labels.assign(labels.bytes.begin(), labels.bytes.end());
  for (int64_t row = 0; row < rows.count; ++row)
    if (rows.labels[row] >= kClasses)
      fail("{}: row {} has the label {}, but labels go from 0 to {}", labelFile.string(), row + 1,
           rows.labels[row], kClasses - 1);
  return rows;
}

} // namespace

void describeNamedSet(schema::DatasetT &dataset, std::vector<std::string> &warnings) {
  const auto files = locate(dataset, warnings);
  if (dataset.num_classes != 0 && dataset.num_classes != kClasses)
    fail("{} has {} classes, not {}", dataset.named, kClasses, dataset.num_classes);
  dataset.rows = files ? countImages(readIdxShape(files->front()), files->front()) : kPublishedRows;
  dataset.input_shape = {1, kSide, kSide};
  dataset.target_kind = schema::TargetKind::Labels;
  dataset.target_shape.clear();
  dataset.num_classes = kClasses;
}

std::pair<Rows, Rows> readNamedSet(const schema::DatasetT &dataset,
                                   std::vector<std::string> &warnings) {
  const auto files = locate(dataset, warnings);
  if (!files)
    failMissing(dataset);
  return {readRows((*files)[0], (*files)[1]), readRows((*files)[2], (*files)[3])};
}

} // namespace voltaic::rt
