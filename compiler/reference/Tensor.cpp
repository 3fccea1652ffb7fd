#include "compiler/reference/Tensor.h"

namespace voltaic::reference {

Tensor Tensor::zeros(mlir::Type type) {
  auto tensorType = llvm::cast<mlir::RankedTensorType>(type);
  return {tensorType, std::vector<double>(tensorType.getNumElements())};
}

Tensor Tensor::fromAttribute(mlir::ElementsAttr attribute) {
  std::vector<uint32_t> words;
  if (attribute.getElementType().isF32())
    for (const llvm::APFloat &value : attribute.getValues<llvm::APFloat>())
      words.push_back(value.bitcastToAPInt().getZExtValue());
  else
    for (const llvm::APInt &value : attribute.getValues<llvm::APInt>())
      words.push_back(value.getZExtValue());
  return fromWords(attribute.getType(), words);
}

Tensor Tensor::fromWords(mlir::Type type, llvm::ArrayRef<uint32_t> words) {
  Tensor tensor = zeros(type);
  Scalar scalar(0.0, tensor.element());
  for (auto [value, word] : llvm::zip_equal(tensor.values, words)) {
    scalar.bits = word;
    value = scalar.asDouble();
  }
  return tensor;
}

mlir::DenseElementsAttr Tensor::toAttribute() const {
  using mlir::DenseElementsAttr;
  if (element() == DType::F32)
    return DenseElementsAttr::get(type, llvm::ArrayRef(llvm::to_vector_of<float>(values)));
  if (element() == DType::I32)
    return DenseElementsAttr::get(type, llvm::ArrayRef(llvm::to_vector_of<int32_t>(values)));
  return DenseElementsAttr::get(type, llvm::ArrayRef(llvm::to_vector_of<bool>(values)));
}

std::vector<uint32_t> Tensor::toWords() const {
  DType kind = element();
  std::vector<uint32_t> words;
  words.reserve(values.size());
  for (double value : values)
    words.push_back(Scalar(value, kind).bits);
  return words;
}

} // namespace voltaic::reference
