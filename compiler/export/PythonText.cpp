#include "compiler/export/PythonText.h"

#include "compiler/ir/DType.h"
#include "compiler/ir/Indices.h"

#include <fmt/ranges.h>
#include <llvm/Support/JSON.h>

#include <cmath>

namespace voltaic::python {
namespace {

bool isControl(char c) { return static_cast<unsigned char>(c) < ' '; }

std::string validText(llvm::StringRef text) {
  return llvm::json::isUTF8(text) ? text.str() : llvm::json::fixUTF8(text);
}

std::string linearText(const vt::LinearIndex &index) {
  std::string text;
  auto add = [&](int64_t factor, const std::string &term) {
    if (factor < 0)
      text += text.empty() ? "-" : " - ";
    else if (!text.empty())
      text += " + ";
    text += term;
  };
  for (auto [axis, step] : llvm::enumerate(index.steps)) {
    std::string letter(1, letterOf(static_cast<int64_t>(axis)));
    if (step != 0)
      add(step, std::abs(step) == 1 ? letter : fmt::format("{} * {}", std::abs(step), letter));
  }
  if (index.start != 0 || text.empty())
    add(index.start, std::to_string(std::abs(index.start)));
  return text;
}

std::string rangeText(int64_t start, int64_t step, int64_t count, int64_t size) {
  int64_t stop = start + step * (count - 1) + 1;
  return fmt::format("{}:{}{}", start == 0 ? "" : std::to_string(start),
                     stop == size ? "" : std::to_string(stop),
                     step == 1 ? "" : fmt::format(":{}", step));
}

} // namespace

std::string quoted(llvm::StringRef text) {
  std::string literal = "\"";
  for (char c : validText(text)) {
    if (isControl(c) || c == '"' || c == '\\')
      literal += fmt::format("\\x{:02x}", static_cast<int>(c));
    else
      literal += c;
  }
  return literal + '"';
}

std::string comment(llvm::StringRef text) {
  std::string line = "# " + validText(text);
  std::ranges::replace_if(line, isControl, ' ');
  return line;
}

std::string listOf(llvm::ArrayRef<int64_t> numbers) {
  return fmt::format("[{}]", fmt::join(numbers, ", "));
}

std::string_view torchTypeOf(mlir::Value tensor) {
  constexpr std::array kNames{"torch.float32", "torch.int32", "torch.bool"};
  static_assert(kNames.size() == schema::kDTypeTraits.size());
  return kNames[static_cast<size_t>(vt::dtypeOf(tensor))];
}

std::string numberOf(mlir::Attribute scalar) {
  if (auto flag = llvm::dyn_cast<mlir::BoolAttr>(scalar))
    return flag.getValue() ? "True" : "False";
  if (auto integer = llvm::dyn_cast<mlir::IntegerAttr>(scalar))
    return std::to_string(integer.getValue().getSExtValue());
  float number = llvm::cast<mlir::FloatAttr>(scalar).getValue().convertToFloat();
  if (std::isnan(number))
    return "torch.nan";
  if (std::isinf(number))
    return number < 0 ? "-torch.inf" : "torch.inf";
  // The shortest digits of the greatest float lie above it, and PyTorch would refuse them.
  std::string digits = std::abs(number) == std::numeric_limits<float>::max()
                           ? fmt::to_string(static_cast<double>(number))
                           : fmt::to_string(number);
  return digits.find_first_of(".e") == std::string::npos ? digits + ".0" : digits;
}

char letterOf(int64_t axis) { return static_cast<char>('a' + axis); }

std::string lambdaOf(mlir::AffineMap map) {
  std::vector<char> parameters;
  for (int64_t axis = 0; axis < map.getNumDims(); ++axis)
    parameters.push_back(letterOf(axis));
  std::vector<std::string> indices;
  for (mlir::AffineExpr index : map.getResults())
    indices.push_back(linearText({index, map.getNumDims()}));
  return fmt::format("lambda {}: [{}]", fmt::join(parameters, ", "), fmt::join(indices, ", "));
}

std::optional<std::string> sliceOf(mlir::AffineMap map, llvm::ArrayRef<int64_t> input,
                                   llvm::ArrayRef<int64_t> result) {
  if (input.empty() || !vt::staysInside(map.getResults(), result, input))
    return std::nullopt;
  std::vector<std::string> subscripts;
  size_t nextAxis = 0;
  for (auto [expression, size] : llvm::zip(map.getResults(), input)) {
    vt::LinearIndex index(expression, result.size());
    auto moving = llvm::count_if(index.steps, [](int64_t step) { return step != 0; });
    if (moving == 0) {
      subscripts.push_back(std::to_string(index.start));
    } else if (moving == 1 && nextAxis < result.size() && index.steps[nextAxis] > 0) {
      subscripts.push_back(rangeText(index.start, index.steps[nextAxis], result[nextAxis], size));
      ++nextAxis;
    } else {
      return std::nullopt;
    }
  }
  if (nextAxis != result.size())
    return std::nullopt;
  return fmt::to_string(fmt::join(subscripts, ", "));
}

} // namespace voltaic::python
