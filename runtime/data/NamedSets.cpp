#include "runtime/data/NamedSets.h"

#include "runtime/core/Error.h"
#include "runtime/core/File.h"
#include "runtime/data/ArrayFile.h"

#include <fmt/format.h>

#include <cstdlib>
#include <optional>

namespace voltaic::rt {
namespace {

namespace fs = std::filesystem;
using Files = std::vector<fs::path>;

struct NamedSet {
  std::string_view name;
  /// As published. The last belongs to the test split, if there is one.
  std::vector<std::string_view> files;
  /// Where torchvision, or the set's own archive, puts them.
  std::string_view subfolder;
  std::string_view systemFolder;
  std::string_view origin;
};

constexpr int64_t kClasses = 10;
constexpr int64_t kMnistSide = 28;
constexpr int64_t kCifarSide = 32;
/// A label, and then the red, green and blue planes.
constexpr int64_t kCifarRecord = 1 + 3 * kCifarSide * kCifarSide;
constexpr int64_t kPublishedTestRows = 10000;

const NamedSet &findSet(const std::string &name) {
  static const std::vector<std::string_view> mnistFiles = {
      "train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz", "t10k-images-idx3-ubyte.gz",
      "t10k-labels-idx1-ubyte.gz"};
  static const std::vector<NamedSet> sets = {
      {"mnist", mnistFiles, "MNIST/raw", "/usr/share/datasets/mnist",
       "https://ossci-datasets.s3.amazonaws.com/mnist/"},
      {"fashion_mnist", mnistFiles, "FashionMNIST/raw", "/usr/share/datasets/fashion-mnist",
       "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/ (or install Debian's package "
       "dataset-fashion-mnist)"},
      {"cifar10",
       {"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin", "data_batch_4.bin",
        "data_batch_5.bin", "test_batch.bin"},
       "cifar-10-batches-bin",
       "/usr/share/datasets/cifar10",
       "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz (unpack it)"},
      {"tiny_shakespeare",
       {"tiny_shakespeare.txt"},
       "tinyshakespeare",
       "/usr/share/datasets/tiny-shakespeare",
       "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/input.txt "
       "(rename it)"}};
  const auto found = std::ranges::find(sets, name, &NamedSet::name);
  if (found == sets.end())
    fail("there is no named dataset `{}`", name);
  return *found;
}

bool isMnistLike(const NamedSet &set) { return set.name.ends_with("mnist"); }

fs::path environmentPath(const char *variable) {
  const char *value = std::getenv(variable);
  return value ? value : "";
}

fs::path cacheRoot() {
  const fs::path root = environmentPath("XDG_CACHE_HOME");
  return (root.empty() ? environmentPath("HOME") / ".cache" : root) / "voltaic/datasets";
}

void addFoldersUnder(const fs::path &root, const NamedSet &set, Files &folders) {
  if (root.empty())
    return;
  folders.insert(folders.end(),
                 {root / set.name, root / set.subfolder, root / set.name / set.subfolder});
  // The two MNISTs have the same file names, so files in a shared folder could be either's.
  if (!isMnistLike(set))
    folders.push_back(root);
}

/// The file as published, unpacked, or unpacked by a tool that spells it `train-images.idx3-ubyte`.
fs::path findFile(const fs::path &folder, std::string_view name) {
  std::vector<std::string> spellings{std::string(name)};
  if (name.ends_with(".gz")) {
    spellings.insert(spellings.end(), 2, fs::path(name).stem());
    spellings.back()[name.find("-idx")] = '.';
  }
  std::error_code ignored;
  for (const std::string &spelling : spellings)
    if (fs::is_regular_file(folder / spelling, ignored))
      return folder / spelling;
  return {};
}

std::optional<Files> findFiles(const Files &folders, const NamedSet &set) {
  for (const fs::path &folder : folders) {
    Files files;
    std::vector<std::string_view> missing;
    for (const std::string_view name : set.files)
      if (files.emplace_back(findFile(folder, name)).empty())
        missing.push_back(name);
    if (missing.empty())
      return files;
    if (missing.size() < files.size())
      fail("{} lacks {}", folder.string(), fmt::join(missing, ", "));
  }
  return std::nullopt;
}

std::optional<Files> locate(const schema::DatasetT &dataset, Warnings &warnings) {
  const NamedSet &set = findSet(dataset.named);
  if (!dataset.source.empty()) {
    if (std::error_code ignored;
        set.files.size() == 1 && fs::is_regular_file(dataset.source, ignored))
      return Files{dataset.source};
    Files folders{dataset.source};
    addFoldersUnder(dataset.source, set, folders);
    if (auto files = findFiles(folders, set))
      return files;
  }
  Files folders;
  addFoldersUnder(environmentPath("VOLTAIC_DATA"), set, folders);
  addFoldersUnder(cacheRoot(), set, folders);
  folders.emplace_back(set.systemFolder);
  auto files = findFiles(folders, set);
  if (files && !dataset.source.empty())
    warnings.push_back(fmt::format("{} holds no files of {}; using those in {}", dataset.source,
                                   set.name, files->front().parent_path().string()));
  return files;
}

Files requireFiles(const schema::DatasetT &dataset, Warnings &warnings) {
  if (auto files = locate(dataset, warnings))
    return *files;
  const NamedSet &set = findSet(dataset.named);
  fail("cannot find the files of {0}, and downloading is not supported yet\n"
       "  get   {1}\n"
       "  from  {2}\n"
       "  and put them in {3}, in $VOLTAIC_DATA/{0} or in {4}",
       set.name, fmt::join(set.files, ", "), set.origin,
       dataset.source.empty() ? "the dataset's `source` folder" : dataset.source,
       (cacheRoot() / set.name).string());
}

int64_t countMnistImages(const std::vector<int64_t> &shape, const fs::path &file) {
  if (shape.size() != 3 || shape[1] != kMnistSide || shape[2] != kMnistSide)
    fail("{0} should hold images of {1} by {1} pixels, but has the shape {2}", file.string(),
         kMnistSide, showShape(shape));
  return shape[0];
}

Rows readMnist(const fs::path &imageFile, const fs::path &labelFile) {
  Array images = readArray(imageFile);
  Array labels = readArray(labelFile);
  const int64_t count = countMnistImages(images.shape, imageFile);
  if (!std::holds_alternative<std::vector<uint8_t>>(images.values))
    fail("{} should hold one byte for each pixel", imageFile.string());
  if (labels.shape != std::vector{count})
    fail("{} should hold {} labels, one for each image, but has the shape {}", labelFile.string(),
         count, showShape(labels.shape));
  checkLabels(labels, kClasses, /*mayBeIgnored=*/false, labelFile);
  images.isPixels = true;
  return {imageFile, {Feed(std::move(images))}, Feed(toIntegers(std::move(labels), labelFile))};
}

int64_t countCifarImages(std::span<const fs::path> files) {
  int64_t count = 0;
  for (const fs::path &file : files) {
    const auto bytes = static_cast<int64_t>(File(file, "rb").size());
    if (bytes == 0 || bytes % kCifarRecord != 0)
      fail("{} is cut short or is not CIFAR-10's binary version, whose images have {} bytes each",
           file.string(), kCifarRecord);
    count += bytes / kCifarRecord;
  }
  return count;
}

Rows readCifar(std::span<const fs::path> files, const std::string &origin) {
  const int64_t count = countCifarImages(files);
  std::vector<uint8_t> pixels(count * (kCifarRecord - 1));
  std::vector<uint8_t> labels;
  for (const fs::path &path : files) {
    File file(path, "rb");
    for (uint64_t left = file.size(); left > 0 && std::ssize(labels) < count;
         left -= kCifarRecord) {
      labels.push_back(file.read<uint8_t>());
      file.read(&pixels[(labels.size() - 1) * (kCifarRecord - 1)], kCifarRecord - 1);
    }
  }
  const Feed target({{count}, std::move(labels)});
  checkLabels(*target.array, kClasses, /*mayBeIgnored=*/false, origin);
  return {
      origin, {Feed({{count, kCifarRecord - 1}, std::move(pixels), /*isPixels=*/true})}, target};
}

} // namespace

void describeNamedImages(schema::DatasetT &dataset, Warnings &warnings) {
  const auto files = locate(dataset, warnings);
  if (dataset.num_classes != 0 && dataset.num_classes != kClasses)
    fail("{} has {} classes, not {}", dataset.named, kClasses, dataset.num_classes);
  if (isMnistLike(findSet(dataset.named))) {
    const auto count = [](const fs::path &file) {
      return countMnistImages(readArrayShape(file), file);
    };
    dataset.rows = files ? count((*files)[0]) : 60000;
    dataset.test_rows = files ? count((*files)[2]) : kPublishedTestRows;
    dataset.shape = {1, kMnistSide, kMnistSide};
  } else {
    dataset.rows = files ? countCifarImages({files->begin(), files->end() - 1}) : 50000;
    dataset.test_rows = files ? countCifarImages({&files->back(), 1}) : kPublishedTestRows;
    dataset.shape = {3, kCifarSide, kCifarSide};
  }
  dataset.inputs.clear();
  schema::addInput(dataset, schema::makeField(schema::ElementType::F32, dataset.shape));
  dataset.target =
      std::make_unique<schema::FieldT>(schema::makeField(schema::ElementType::I32, {}));
  dataset.target_kind = schema::TargetKind::Labels;
  dataset.num_classes = kClasses;
}

Sources readNamedImages(const schema::DatasetT &dataset, Warnings &warnings) {
  const Files files = requireFiles(dataset, warnings);
  if (isMnistLike(findSet(dataset.named)))
    return {readMnist(files[0], files[1]), readMnist(files[2], files[3])};
  return {
      readCifar({files.begin(), files.end() - 1}, files.front().parent_path() / "data_batch_*.bin"),
      readCifar({&files.back(), 1}, files.back())};
}

bool describeAbsentText(schema::DatasetT &dataset) {
  if (Warnings unshown; dataset.named.empty() || locate(dataset, unshown))
    return false;
  dataset.rows = 1'115'394;
  for (const char character :
       std::string_view("\n !$&',-.3:;?ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"))
    dataset.encoding->characters.emplace_back(1, character);
  return true;
}

fs::path findNamedText(const schema::DatasetT &dataset, Warnings &warnings) {
  return requireFiles(dataset, warnings).front();
}

} // namespace voltaic::rt
