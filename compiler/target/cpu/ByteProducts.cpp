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
    if (has(dotProductFeatureOf(target))) {
      const bool isArm = target.byteProducts == ByteProducts::ArmDot;
      return call(isArm        ? "aarch64.neon.sdot"
                  : isAvx512() ? "x86.avx512.vpdpbusd.512"
                               : "x86.avx512.vpdpbusd.256",
                  words, {sums, bytesOf(wide.front()), bytesOf(narrow.front())});
    }
    if (target.byteProducts == ByteProducts::ArmPairs && has("neon"))
      return pin(addWithSmull(sums, wide, narrow), "=w,0");
    const bool hasPmaddubsw = offsetsWideFactor(target) && has("avx2");
    for (auto [first, second] : llvm::zip_equal(wide, narrow))
      sums = b.add(sums, hasPmaddubsw ? multiplyWithPmaddubsw(first, second)
                                      : multiplyWithoutIntrinsics(first, second));
    return hasPmaddubsw && (!isAvx512() || has("avx512bw")) ? pin(sums, "=v,0") : sums;
  }

private:
  bool has(StringRef feature) const { return llvm::is_contained(target.features, feature); }
  bool isAvx512() const { return target.lanes == 16; }

  /// Integer additions are associative, and LLVM would regroup them until the products overflow the
  /// registers. It cannot see through empty assembly.
  Value pin(Value sums, StringRef constraints) {
    return LLVM::InlineAsmOp::create(
               b, words, sums, b.getStringAttr(""), b.getStringAttr(constraints),
               /*has_side_effects=*/b.getUnitAttr(), /*is_align_stack=*/UnitAttr(),
               LLVM::TailCallKindAttr::get(b.getContext(), LLVM::TailCallKind::None),
               LLVM::AsmDialectAttr(), ArrayAttr())
        .getResult(0);
  }

  Value call(StringRef intrinsic, Type type, ValueRange operands) {
    return LLVM::CallIntrinsicOp::create(b, type, b.getStringAttr("llvm." + intrinsic), operands)
        .getResult(0);
  }

  static int64_t lanesOf(Value vector) {
    return cast<VectorType>(vector.getType()).getNumElements();
  }

  Value bytesOf(Value vector) {
    return LLVM::BitcastOp::create(b, VectorType::get(4 * lanesOf(vector), b.getI8Type()), vector);
  }

  Value halfOf(Value vector, int64_t half) {
    const int64_t lanes = lanesOf(vector) / 2;
    return vector::ShuffleOp::create(b, vector, vector,
                                     llvm::to_vector(llvm::seq(half * lanes, (half + 1) * lanes)));
  }

  /// A pair of the narrow factor is at most 128, so its sum with bytes of 255 does not saturate.
  Value multiplyWithPmaddubsw(Value wide, Value narrow) {
    const bool isZmm = lanesOf(wide) == 16;
    if (isZmm && !has("avx512bw")) {
      Value lower = multiplyWithPmaddubsw(halfOf(wide, 0), halfOf(narrow, 0));
      Value upper = multiplyWithPmaddubsw(halfOf(wide, 1), halfOf(narrow, 1));
      return vector::ShuffleOp::create(b, lower, upper, llvm::to_vector(llvm::seq(target.lanes)));
    }
    Type type = VectorType::get(2 * lanesOf(wide), b.getI16Type());
    Value pairs = call(isZmm ? "x86.avx512.pmaddubs.w.512" : "x86.avx2.pmadd.ub.sw", type,
                       {bytesOf(wide), bytesOf(narrow)});
    return call(isZmm ? "x86.avx512.pmaddw.d.512" : "x86.avx2.pmadd.wd", wide.getType(),
                {pairs, b.constant(type, b.getI16IntegerAttr(1))});
  }

  /// Each i16 ends up with two pairs, which is at most 2 * 128 * 127.
  Value addWithSmull(Value sums, ArrayRef<Value> wide, ArrayRef<Value> narrow) {
    auto productsIn = [&](int64_t half) {
      auto ofWord = [&](size_t word) {
        return call("aarch64.neon.smull", halves,
                    {halfOf(bytesOf(wide[word]), half), halfOf(bytesOf(narrow[word]), half)});
      };
      Value earlier = ofWord(0);
      return b.add(earlier, ofWord(1));
    };
    Value pairs = call("aarch64.neon.addp", halves, {productsIn(0), productsIn(1)});
    return b.add(sums, call("aarch64.neon.saddlp", words, pairs));
  }

  /// The lower and the upper half of each lane, each extended to the whole.
  std::pair<Value, Value> split(Value vector, bool isSigned) {
    Type lane = getElementTypeOrSelf(vector);
    Value bits =
        b.constant(vector.getType(), b.getIntegerAttr(lane, lane.getIntOrFloatBitWidth() / 2));
    auto upperOf = [&](Value whole) -> Value {
      if (isSigned)
        return arith::ShRSIOp::create(b, whole, bits);
      return arith::ShRUIOp::create(b, whole, bits);
    };
    return {upperOf(arith::ShLIOp::create(b, vector, bits)), upperOf(vector)};
  }

  /// For a target that is lowered to the instructions of another architecture.
  Value multiplyWithoutIntrinsics(Value wide, Value narrow) {
    auto [wideEven, wideOdd] =
        split(LLVM::BitcastOp::create(b, halves, wide), !offsetsWideFactor(target));
    auto [even, odd] = split(LLVM::BitcastOp::create(b, halves, narrow), /*isSigned=*/true);
    Value products = arith::MulIOp::create(b, wideEven, even);
    Value pairs = b.add(products, arith::MulIOp::create(b, wideOdd, odd));
    auto [lower, upper] = split(LLVM::BitcastOp::create(b, words, pairs), /*isSigned=*/true);
    return b.add(lower, upper);
  }

  CodeBuilder &b;
  const schedule::Target &target;
  VectorType words;
  VectorType halves;
};

} // namespace

StringRef dotProductFeatureOf(const schedule::Target &target) {
  if (target.byteProducts == ByteProducts::X86Vnni)
    return target.lanes == 16 ? "avx512vnni" : "avxvnni";
  return target.byteProducts == ByteProducts::ArmDot ? "dotprod" : "";
}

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
