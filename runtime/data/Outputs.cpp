#include "runtime/data/Outputs.h"

#include "runtime/formats/ArrayFile.h"
#include "runtime/formats/Picture.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"
#include "runtime/support/Text.h"

#include <fmt/format.h>

namespace voltaic::rt {
namespace {

std::string extensionOf(const fs::path &file) { return toLowerCase(file.extension().string()); }

/// A single output is the logit of the second of two classes.
int64_t bestClass(const Array &scores, int64_t row, int64_t classes) {
  const int64_t first = row * scores.rowWidth();
  if (scores.rowWidth() == 1)
    return scores.at(first) > 0 ? 1 : 0;
  int64_t best = 0;
  for (int64_t other = 1; other < classes; ++other)
    if (scores.at(first + other) > scores.at(first + best))
      best = other;
  return best;
}

void writeTable(const fs::path &path, const std::vector<std::string> &header,
                std::span<const Array> parts, const std::vector<std::string> &labels) {
  AtomicFile file(path);
  const auto writeLine = [&, separator = extensionOf(path) == ".tsv" ? "\t" : ","](auto &cells) {
    file.write(fmt::format("{}\n", fmt::join(cells, separator)));
  };
  if (!header.empty())
    writeLine(header);
  for (int64_t row = 0; row < parts.front().rows(); ++row) {
    std::vector<std::string> cells;
    for (const Array &part : parts)
      for (int64_t column = 0, width = part.rowWidth(); column < width; ++column)
        cells.push_back(showElement(part, row * width + column));
    if (!labels.empty())
      cells.push_back(textCell(labels[bestClass(parts.front(), row, std::ssize(labels))]));
    writeLine(cells);
  }
  file.commit();
}

std::string showAxis(const Array &tensor, size_t axis, int64_t first) {
  constexpr int64_t kMaxShownWhole = 1000;
  constexpr int64_t kEnds = 3;
  if (axis == tensor.shape.size())
    return tensor.isBool ? fmt::to_string(tensor.at(first) != 0) : showElement(tensor, first);
  const int64_t extent = tensor.shape[axis];
  const int64_t stride = elementCount(std::span(tensor.shape).subspan(axis + 1));
  std::vector<std::string> items;
  for (int64_t index = 0; index < extent; ++index) {
    if (index == kEnds && extent > 2 * kEnds && tensor.size() > kMaxShownWhole) {
      items.emplace_back("...");
      index = extent - kEnds;
    }
    items.push_back(showAxis(tensor, axis + 1, first + index * stride));
  }
  return fmt::format("[{}]", fmt::join(items, ", "));
}

} // namespace

void writeNpy(const fs::path &path, const Array &array) {
  constexpr size_t kAlignment = 64;
  constexpr size_t kPreamble = 10;
  const std::array types{"<f4", "<i4", array.isBool ? "|b1" : "|u1"};
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   types[array.values.index()], fmt::join(array.shape, ", "),
                                   array.shape.size() == 1 ? "," : "");
  header.resize((kPreamble + header.size()) / kAlignment * kAlignment + kAlignment - kPreamble,
                ' ');
  header.back() = '\n';
  const std::array<uint16_t, 2> versionAndLength{1, static_cast<uint16_t>(header.size())};

  AtomicFile file(path);
  file.write(kNpyMagic);
  file.write(versionAndLength.data(), sizeof versionAndLength);
  file.write(header);
  std::visit(
      [&](const auto &values) { file.write(values.data(), values.size() * sizeof values[0]); },
      array.values);
  file.commit();
}

void checkTensorFile(const fs::path &file, const std::vector<int64_t> &shape) {
  const std::string extension = extensionOf(file);
  if (extension == ".png")
    checkPictureShape(shape);
  else if (extension != ".npy" && extension != ".csv" && extension != ".tsv")
    fail("a tensor is saved as `.npy`, `.csv`, `.tsv` or `.png`, not as `{}`", file.string());
}

void writeTensor(const fs::path &file, const Array &tensor) {
  checkTensorFile(file, tensor.shape);
  if (extensionOf(file) == ".png")
    writePicture(file, tensor);
  else if (extensionOf(file) == ".npy")
    writeNpy(file, tensor);
  else
    writeTable(file, {}, {&tensor, 1}, {});
}

std::vector<fs::path> predictionFiles(const fs::path &file, size_t parts) {
  if (extensionOf(file) == ".png" || extensionOf(file) == ".npz")
    fail("predictions are written as a table or as `.npy`, not as `{}`", file.string());
  if (parts == 1 || extensionOf(file) != ".npy")
    return {file};
  std::vector<fs::path> files;
  for (size_t part = 0; part < parts; ++part)
    files.push_back(fs::path(file).replace_extension(fmt::format(".{}.npy", part)));
  return files;
}

void writePredictions(const fs::path &file, const std::vector<Array> &parts,
                      const std::vector<std::string> &labels) {
  const std::vector<fs::path> files = predictionFiles(file, parts.size());
  if (extensionOf(file) == ".npy") {
    for (size_t part = 0; part < parts.size(); ++part)
      writeNpy(files[part], parts[part]);
    return;
  }
  std::vector<std::string> header;
  for (size_t part = 0; part < parts.size(); ++part)
    for (int64_t column = 0; column < parts[part].rowWidth(); ++column)
      header.push_back(parts.size() == 1 ? fmt::format("pred_{}", column)
                                         : fmt::format("pred_{}_{}", part, column));
  const int64_t scores = parts.front().shape.size() <= 2 ? parts.front().rowWidth() : 0;
  const bool namesClass =
      !labels.empty() && (scores >= std::ssize(labels) || (scores == 1 && labels.size() == 2));
  if (namesClass)
    header.emplace_back("label");
  writeTable(file, header, parts, namesClass ? labels : std::vector<std::string>());
}

std::string showElement(const Array &array, int64_t index) {
  const double value = array.at(index);
  return array.values.index() == 0 ? fmt::format("{}", static_cast<float>(value))
                                   : fmt::format("{}", static_cast<int64_t>(value));
}

std::string showTensor(const Array &tensor) { return showAxis(tensor, 0, 0); }

std::string textCell(std::string_view text) {
  std::string cell = text.find_first_of("=+-@\t\r") == 0 ? "\"'" : "\"";
  for (const char character : text)
    cell.append(character == '"' ? 2 : 1, character);
  return cell + '"';
}

} // namespace voltaic::rt
