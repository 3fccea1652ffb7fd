#include "runtime/data/Catalog.h"

#include "runtime/support/Error.h"

#include <algorithm>
#include <array>

namespace voltaic::rt {
namespace {

namespace fs = std::filesystem;

NamedSet mnistLike(std::string_view name, std::string_view subfolder, std::string_view systemFolder,
                   std::string_view site, const std::array<const char *, 4> &checksums) {
  // This limit is above the unpacked size of the largest file.
  constexpr uint64_t kMaxBytes = uint64_t{64} << 20;
  NamedSet set{name,
               {"train-images-idx3-ubyte.gz", "train-labels-idx1-ubyte.gz",
                "t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"},
               subfolder,
               systemFolder,
               {}};
  for (size_t index = 0; index < checksums.size(); ++index)
    set.published.push_back({set.files[index], fmt::format("{}/{}", site, set.files[index]), "MD5",
                             checksums[index], kMaxBytes});
  return set;
}

} // namespace

const std::vector<NamedSet> &namedSets() {
  static const std::vector<NamedSet> sets = {
      mnistLike("mnist", "MNIST/raw", "/usr/share/datasets/mnist",
                "https://ossci-datasets.s3.amazonaws.com/mnist",
                {"f68b3c2dcbeaaa9fbdd348bbdeb94873", "d53e105ee54ea40749a09fcbcd1e9432",
                 "9fb629c4189551a2d022fa330f9573f3", "ec29112dd5afa0611ce80d1b7f02629c"}),
      mnistLike("fashion_mnist", "FashionMNIST/raw", "/usr/share/datasets/fashion-mnist",
                "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
                {"8d4fb7e6c68d591d4c3dfef9ec88bf0d", "25c81989df183df01b3e8a0aad5dffbe",
                 "bef4ecab320f06d8554ea6380940ec79", "bb300cfdad3c16e7a12a480ee83cd310"}),
      {"cifar10",
       {"data_batch_1.bin", "data_batch_2.bin", "data_batch_3.bin", "data_batch_4.bin",
        "data_batch_5.bin", "test_batch.bin"},
       "cifar-10-batches-bin",
       "/usr/share/datasets/cifar10",
       {{"cifar-10-binary.tar.gz", "https://www.cs.toronto.edu/~kriz/cifar-10-binary.tar.gz",
         "SHA-256", "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd",
         170'052'171}}},
      {"tiny_shakespeare",
       {"tiny_shakespeare.txt"},
       "tinyshakespeare",
       "/usr/share/datasets/tiny-shakespeare",
       {{"tiny_shakespeare.txt",
         "https://raw.githubusercontent.com/karpathy/char-rnn/master/data/tinyshakespeare/"
         "input.txt",
         "SHA-256", "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed",
         1'115'394}}}};
  return sets;
}

const NamedSet &findSet(std::string_view name) {
  const std::vector<NamedSet> &sets = namedSets();
  const auto found = std::ranges::find(sets, name, &NamedSet::name);
  if (found == sets.end())
    fail("there is no named dataset `{}`", name);
  return *found;
}

fs::path findFile(const fs::path &folder, std::string_view name) {
  std::vector<std::string> spellings{std::string(name)};
  if (name.ends_with("-ubyte.gz")) {
    spellings.insert(spellings.end(), 2, fs::path(name).stem());
    // Some tools unpack it as `train-images.idx3-ubyte`.
    spellings.back()[name.find("-idx")] = '.';
  }
  std::error_code ignored;
  for (const std::string &spelling : spellings)
    if (fs::is_regular_file(folder / spelling, ignored))
      return folder / spelling;
  return {};
}

std::vector<std::string_view> missingFiles(const fs::path &folder, const NamedSet &set) {
  std::vector<std::string_view> missing = set.files;
  std::erase_if(missing, [&](std::string_view name) { return !findFile(folder, name).empty(); });
  return missing;
}

} // namespace voltaic::rt
