#include "runtime/data/NamedSets.h"

#include "runtime/data/Fetch.h"
#include "runtime/formats/ArrayFile.h"
#include "runtime/support/Environment.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"

#include <fmt/format.h>

#include <optional>

namespace voltaic::rt {
namespace {

using Files = std::vector<fs::path>;

constexpr int64_t kClasses = 10;
constexpr int64_t kMnistSide = 28;
constexpr int64_t kCifarSide = 32;
/// A CIFAR record is a label, and then the red, green and blue planes.
constexpr int64_t kCifarRecord = 1 + 3 * kCifarSide * kCifarSide;
constexpr int64_t kPublishedTestRows = 10000;

bool isMnistLike(const NamedSet &set) { return set.name.ends_with("mnist"); }

fs::path cacheRoot() { return cacheFolder("datasets"); }

/// It is empty if there is no cache.
fs::path downloadFolder(const NamedSet &set) {
  const fs::path root = cacheRoot();
  return root.empty() ? root : root / set.name;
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

std::optional<Files> findFiles(const Files &folders, const NamedSet &set) {
  for (const fs::path &folder : folders) {
    const std::vector<std::string_view> missing = missingFiles(folder, set);
    if (missing.empty()) {
      Files files;
      for (const std::string_view name : set.files)
        files.push_back(findFile(folder, name));
      return files;
    }
    // An incomplete download folder is no error, since the other files will be fetched.
    std::error_code absent;
    if (missing.size() < set.files.size() && !fs::equivalent(folder, downloadFolder(set), absent))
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
    // An empty folder may be waiting for a download, but a file was meant to be the data.
    if (std::error_code ignored;
        !fs::is_directory(dataset.source, ignored) &&
        (fs::path(dataset.source).has_extension() || fs::exists(dataset.source, ignored)))
      fail("`source` is {}, which is not {} of {}; correct it, or remove either `source` or `type`",
           dataset.source, set.files.size() == 1 ? "a file or the folder" : "the folder", set.name);
  }
  Files folders;
  addFoldersUnder(environmentValue("VOLTAIC_DATA"), set, folders);
  addFoldersUnder(cacheRoot(), set, folders);
  folders.emplace_back(set.systemFolder);
  auto files = findFiles(folders, set);
  if (files && !dataset.source.empty())
    warnings.push_back(fmt::format("{} holds no files of {}; using those in {}", dataset.source,
                                   set.name, files->front().parent_path().string()));
  return files;
}

std::string explainFetchingByHand(const NamedSet &set, const std::string &source) {
  std::string steps;
  for (const PublishedFile &file : set.published) {
    steps += "  get " + file.address;
    if (file.isArchive())
      steps += " and unpack it";
    else if (!file.address.ends_with(file.name))
      steps += fmt::format(" and name it {}", file.name);
    steps += '\n';
  }
  const std::string cache = downloadFolder(set).string();
  return fmt::format("{}  and put the file{} in {}, in $VOLTAIC_DATA/{} or in {}", steps,
                     set.files.size() == 1 ? "" : "s",
                     source.empty() ? "the dataset's `source` folder" : source, set.name,
                     cache.empty() ? fmt::format("$XDG_CACHE_HOME/voltaic/datasets/{}", set.name)
                                   : cache);
}

Files requireFiles(const schema::DatasetT &dataset, Warnings &warnings) {
  if (auto files = locate(dataset, warnings))
    return *files;
  const NamedSet &set = findSet(dataset.named);
  try {
    if (cacheRoot().empty())
      fail("{}", kNoCacheFolder);
    fetch(set, downloadFolder(set));
  } catch (const Error &error) {
    fail("cannot find the files of {}: {}\n  to supply them by hand,\n{}", set.name, error.what(),
         explainFetchingByHand(set, dataset.source));
  }
  return locate(dataset, warnings).value();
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

fs::path folderOfNamedSet(std::string_view name) {
  schema::DatasetT dataset;
  dataset.named = name;
  Warnings unshown;
  const auto files = locate(dataset, unshown);
  if (files && files->size() > 1)
    describeNamedImages(dataset, unshown);
  return files ? files->front().parent_path() : fs::path();
}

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
  schema::addInput(dataset, schema::makeField(schema::DType::F32, dataset.shape));
  dataset.target = std::make_unique<schema::FieldT>(schema::makeField(schema::DType::I32, {}));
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
    dataset.preprocessing->characters.emplace_back(1, character);
  return true;
}

fs::path findNamedText(const schema::DatasetT &dataset, Warnings &warnings) {
  return requireFiles(dataset, warnings).front();
}

} // namespace voltaic::rt
