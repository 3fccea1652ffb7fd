#include "compiler/reference/Tensor.h"

namespace voltaic::reference {

Tensor Tensor::zeros(mlir::Type type) {
  auto tensorType = llvm::cast<mlir::RankedTensorType>(type);
  return {tensorType, std::vector<double>(tensorType.getNumElements())};
}

Tensor Tensor::fromAttribute(mlir::ElementsAttr attribute) {
  std::vector<uint32_t> bits;
  if (attribute.getElementType().isF32())
    for (const llvm::APFloat &value : attribute.getValues<llvm::APFloat>())
      bits.push_back(value.bitcastToAPInt().getZExtValue());
  else
    for (const llvm::APInt &value : attribute.getValues<llvm::APInt>())
      bits.push_back(value.getZExtValue());
  return fromBits(attribute.getType(), bits);
}

Tensor Tensor::fromBits(mlir::Type type, llvm::ArrayRef<uint32_t> bits) {
  Tensor tensor = zeros(type);
  Scalar scalar(0.0, tensor.element());
  for (auto [value, pattern] : llvm::zip_equal(tensor.values, bits)) {
    scalar.bits = pattern;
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

std::vector<uint32_t> Tensor::toBits() const {
  DType kind = element();
  std::vector<uint32_t> bits;
  bits.reserve(values.size());
  for (double value : values)
    bits.push_back(Scalar(value, kind).bits);
  return bits;
}

} // namespace voltaic::reference
