#include "compiler/target/cpu/ByteProducts.h"

#include <mlir/Dialect/Arith/IR/Arith.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>
#include <mlir/Dialect/Vector/IR/VectorOps.h>

using namespace mlir;

namespace voltaic::cpu {
namespace {

using schedule::ByteProducts;

class ByteMultiplier {
public:
  ByteMultiplier(CodeBuilder &b, const schedule::Target &target)
      : b(b), target(target), words(VectorType::get(target.lanes, b.getI32Type())),
        halves(VectorType::get(2 * target.lanes, b.getI16Type())) {}

  Value add(Value sums, ArrayRef<Value> wide, ArrayRef<Value> narrow) {
    if (!llvm::is_contained(target.features, neededFeature()))
      return addByteByByte(sums, wide, narrow);
    if (target.byteProducts == ByteProducts::ArmPairs)
      return addWithSmull(sums, wide, narrow);
    Value first = bytesOf(wide.front());
    Value second = bytesOf(narrow.front());
    if (target.byteProducts == ByteProducts::ArmDot)
      return call("aarch64.neon.sdot", words, {sums, first, second});
    if (target.byteProducts == ByteProducts::X86Vnni)
      return call(isAvx512() ? "x86.avx512.vpdpbusd.512" : "x86.avx512.vpdpbusd.256", words,
                  {sums, first, second});
    // A pair of the narrow factor is at most 128, so its sum with bytes of 255 does not saturate.
    Value pairs = call(isAvx512() ? "x86.avx512.pmaddubs.w.512" : "x86.avx2.pmadd.ub.sw", halves,
                       {first, second});
    return b.add(sums, call(isAvx512() ? "x86.avx512.pmaddw.d.512" : "x86.avx2.pmadd.wd", words,
                            {pairs, b.constant(halves, b.getI16IntegerAttr(1))}));
  }

private:
  bool isAvx512() const { return target.lanes == 16; }

  StringRef neededFeature() const {
    switch (target.byteProducts) {
    case ByteProducts::X86Pairs:
      return isAvx512() ? "avx512bw" : "avx2";
    case ByteProducts::X86Vnni:
      return isAvx512() ? "avx512vnni" : "avxvnni";
    case ByteProducts::ArmPairs:
      return "neon";
    case ByteProducts::ArmDot:
      return "dotprod";
    }
    llvm_unreachable("every kind is listed");
  }

  Value call(StringRef intrinsic, Type type, ValueRange operands) {
    return LLVM::CallIntrinsicOp::create(b, type, b.getStringAttr("llvm." + intrinsic), operands)
        .getResult(0);
  }

  Value bytesOf(Value vector) {
    return LLVM::BitcastOp::create(b, VectorType::get(4 * target.lanes, b.getI8Type()), vector);
  }

  /// Each i16 ends up with two pairs, which is at most 2 * 128 * 127.
  Value addWithSmull(Value sums, ArrayRef<Value> wide, ArrayRef<Value> narrow) {
    auto productsFrom = [&](int64_t first) {
      auto half = [&](Value vector) -> Value {
        Value bytes = bytesOf(vector);
        return vector::ShuffleOp::create(
            b, bytes, bytes, llvm::to_vector(llvm::seq(first, first + 2 * target.lanes)));
      };
      Value earlier = call("aarch64.neon.smull", halves, {half(wide[0]), half(narrow[0])});
      return b.add(earlier, call("aarch64.neon.smull", halves, {half(wide[1]), half(narrow[1])}));
    };
    Value pairs =
        call("aarch64.neon.addp", halves, {productsFrom(0), productsFrom(2 * target.lanes)});
    return b.add(sums, call("aarch64.neon.saddlp", words, pairs));
  }

  /// For a target that is lowered to another's instructions.
  Value addByteByByte(Value sums, ArrayRef<Value> wide, ArrayRef<Value> narrow) {
    auto byteOf = [&](Value word, int32_t byte, bool isSigned) -> Value {
      Value top = arith::ShLIOp::create(b, word, b.constant(words, b.getI32IntegerAttr(8 * byte)));
      Value rest = b.constant(words, b.getI32IntegerAttr(24));
      if (isSigned)
        return arith::ShRSIOp::create(b, top, rest);
      return arith::ShRUIOp::create(b, top, rest);
    };
    for (auto [first, second] : llvm::zip_equal(wide, narrow))
      for (int32_t byte : llvm::seq(4)) {
        Value factor = byteOf(first, byte, !offsetsWideFactor(target));
        sums = b.add(sums, arith::MulIOp::create(b, factor, byteOf(second, byte, true)));
      }
    return sums;
  }

  CodeBuilder &b;
  const schedule::Target &target;
  VectorType words;
  VectorType halves;
};

} // namespace

int64_t wordsInStep(const schedule::Target &target) {
  return target.byteProducts == ByteProducts::ArmPairs ? 2 : 1;
}

bool offsetsWideFactor(const schedule::Target &target) {
  return target.byteProducts == ByteProducts::X86Pairs ||
         target.byteProducts == ByteProducts::X86Vnni;
}

Value addByteProducts(CodeBuilder &b, const schedule::Target &target, Value sums,
                      ArrayRef<Value> wide, ArrayRef<Value> narrow) {
  return ByteMultiplier(b, target).add(sums, wide, narrow);
}

} // namespace voltaic::cpu
