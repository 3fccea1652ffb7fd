#include "runtime/data/Array.h"

#include "runtime/core/Artifact.h"
#include "runtime/core/Error.h"

#include <fmt/format.h>

#include <cmath>

namespace voltaic::rt {
namespace {

bool isInt32(double value) { return value == std::trunc(value) && std::abs(value) <= INT32_MAX; }

} // namespace

int64_t Array::size() const {
  return std::visit([](const auto &stored) { return std::ssize(stored); }, values);
}

double Array::at(int64_t index) const {
  const double value =
      std::visit([&](const auto &stored) { return static_cast<double>(stored[index]); }, values);
  return isPixels ? static_cast<float>(value) / 255.0F : value;
}

Array toIntegers(Array array, const std::string &origin) {
  array.isBool = false;
  if (array.isInteger())
    return array;
  std::vector<int32_t> integers(array.size());
  for (int64_t index = 0; index < std::ssize(integers); ++index) {
    const double value = array.at(index);
    if (!isInt32(value))
      fail("{}: row {} has {}, where the model takes a whole number", origin,
           index / array.rowWidth() + 1, static_cast<float>(value));
    integers[index] = static_cast<int32_t>(value);
  }
  return {std::move(array.shape), std::move(integers)};
}

int64_t checkLabels(const Array &labels, int64_t classes, bool mayBeIgnored,
                    const std::string &origin) {
  const double bound = classes > 0 ? static_cast<double>(classes) : INT32_MAX;
  double greatest = 0;
  for (int64_t index = 0, size = labels.size(); index < size; ++index) {
    const double label = labels.at(index);
    if ((label < 0 || label >= bound || !isInt32(label)) &&
        !(mayBeIgnored && label == kIgnoredLabel))
      fail("{}: row {} has the label {}, but labels are whole numbers from 0{}", origin,
           index / labels.rowWidth() + 1, label,
           classes > 0 ? fmt::format(" to {}", classes - 1)
                       : "; targets that are no labels must be floats");
    greatest = std::max(greatest, label);
  }
  return static_cast<int64_t>(greatest) + 1;
}

bool readsAs(std::vector<int64_t> found, std::vector<int64_t> wanted) {
  std::erase(found, 1);
  std::erase(wanted, 1);
  return found == wanted ||
         ((found.size() == 1 || wanted.size() == 1) && elementCount(found) == elementCount(wanted));
}

std::string showShape(const std::vector<int64_t> &shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

} // namespace voltaic::rt
