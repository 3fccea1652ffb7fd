#include "runtime/formats/Array.h"

#include <cmath>
#include <cstring>

namespace voltaic::rt {
namespace {

bool isInt32(double value) { return value == std::trunc(value) && std::abs(value) <= INT32_MAX; }

} // namespace

int64_t Array::size() const {
  return reader ? elementCount(shape)
                : std::visit([](const auto &held) { return std::ssize(held); }, values);
}

void Array::copy(int64_t first, int64_t count, void *to) const {
  if (reader)
    return reader(first, count, to);
  std::visit([&](const auto &held) { std::memcpy(to, &held[first], count * sizeof held[0]); },
             values);
}

void Array::forEachBlock(const std::function<void(std::span<const std::byte>)> &take) const {
  if (!reader)
    return std::visit([&](const auto &held) { take(std::as_bytes(std::span(held))); }, values);
  std::vector<std::byte> block;
  for (int64_t first = 0; first < size(); first += kBlockElements) {
    const int64_t count = std::min(size() - first, kBlockElements);
    block.resize(count * elementBytes());
    reader(first, count, block.data());
    take(block);
  }
}

double Array::at(int64_t index) const {
  double number = 0;
  forEach(index, 1, [&](double value, int64_t) { number = value; });
  return number;
}

Array toIntegers(Array array, const std::string &origin) {
  array.isBool = false;
  if (array.isInteger())
    return array;
  const auto source = std::make_shared<const Array>(std::move(array));
  Array integers =
      converted<int32_t>(source, [origin, width = source->rowWidth()](double value, int64_t index) {
        if (!isInt32(value))
          fail("{}: row {} has {}, where the model takes a whole number", origin, index / width + 1,
               static_cast<float>(value));
        return static_cast<int32_t>(value);
      });
  integers.readThrough();
  return integers;
}

int64_t checkLabels(const Array &labels, int64_t classes, bool mayBeIgnored,
                    const std::string &origin) {
  const double bound = classes > 0 ? static_cast<double>(classes) : INT32_MAX;
  double greatest = 0;
  labels.forEach(0, labels.size(), [&](double label, int64_t index) {
    if ((label < 0 || label >= bound || !isInt32(label)) &&
        !(mayBeIgnored && label == kIgnoredLabel))
      fail("{}: row {} has the label {}, but labels are whole numbers from 0{}", origin,
           index / labels.rowWidth() + 1, label,
           classes > 0 ? fmt::format(" to {}", classes - 1)
                       : "; targets that are no labels must be floats");
    greatest = std::max(greatest, label);
  });
  return static_cast<int64_t>(greatest) + 1;
}

bool readsAs(std::vector<int64_t> found, std::vector<int64_t> wanted) {
  std::erase(found, 1);
  std::erase(wanted, 1);
  return found == wanted ||
         ((found.size() == 1 || wanted.size() == 1) && elementCount(found) == elementCount(wanted));
}

} // namespace voltaic::rt
