// Prints a group's prologue or epilogue as CUDA C++.
#include "compiler/ir/PlanOps.h"
#include "compiler/target/cuda/Elements.h"

using namespace mlir;

namespace voltaic::cuda {
namespace {

std::string printConstant(TypedAttr constant) {
  if (auto real = dyn_cast<FloatAttr>(constant)) {
    // Hexadecimal digits leave nothing to round.
    if (real.getValue().isNormal() || real.getValue().isZero())
      return fmt::format("{:a}f", real.getValue().convertToFloat());
    return fmt::format("__uint_as_float({:#x}u)", real.getValue().bitcastToAPInt().getZExtValue());
  }
  APInt bits = cast<IntegerAttr>(constant).getValue();
  if (bits.getBitWidth() == 1)
    return bits.isOne() ? "true" : "false";
  return bits.isMinSignedValue() ? "int(0x80000000u)" : std::to_string(bits.getSExtValue());
}

StringRef patternOf(Operation &op) {
  static const llvm::StringMap<StringRef> kPatterns{{"arith.addf", "__fadd_rn({0}, {1})"},
                                                    {"arith.subf", "__fsub_rn({0}, {1})"},
                                                    {"arith.mulf", "__fmul_rn({0}, {1})"},
                                                    {"arith.divf", "__fdiv_rn({0}, {1})"},
                                                    {"math.fma", "__fmaf_rn({0}, {1}, {2})"},
                                                    {"math.sqrt", "__fsqrt_rn({0})"},
                                                    {"arith.negf", "-({0})"},
                                                    {"math.absf", "fabsf({0})"},
                                                    {"math.floor", "floorf({0})"},
                                                    {"arith.addi", "add({0}, {1})"},
                                                    {"arith.subi", "sub({0}, {1})"},
                                                    {"arith.muli", "mul({0}, {1})"},
                                                    {"arith.andi", "{0} & {1}"},
                                                    {"arith.ori", "{0} | {1}"},
                                                    {"arith.xori", "{0} ^ {1}"},
                                                    {"arith.shli", "shl({0}, {1})"},
                                                    {"arith.shrui", "shr({0}, {1})"},
                                                    {"arith.shrsi", "{0} >> {1}"},
                                                    {"arith.select", "{0} ? {1} : {2}"},
                                                    {"arith.extui", "{0}"},
                                                    {"arith.sitofp", "__int2float_rn({0})"},
                                                    {"arith.fptosi", "__float2int_rz({0})"}};
  using enum arith::CmpFPredicate;
  using enum arith::CmpIPredicate;
  static const DenseMap<arith::CmpFPredicate, StringRef> kFloatTests{
      {OEQ, "{0} == {1}"}, {UNE, "{0} != {1}"}, {OLT, "{0} < {1}"},
      {OLE, "{0} <= {1}"}, {OGE, "{0} >= {1}"}, {UNO, "{0} != {0} || {1} != {1}"}};
  static const DenseMap<arith::CmpIPredicate, StringRef> kIntegerTests{
      {eq, "{0} == {1}"}, {ne, "{0} != {1}"}, {slt, "{0} < {1}"}, {sle, "{0} <= {1}"}};
  if (isa<arith::SelectOp>(op) && op.getResult(0).getType().isF32())
    return "choose({0}, {1}, {2})";
  if (auto cast = dyn_cast<arith::BitcastOp>(op))
    return cast.getType() == cast.getIn().getType() ? "{0}"
           : cast.getType().isF32()                 ? "__int_as_float({0})"
                                                    : "__float_as_int({0})";
  StringRef pattern = kPatterns.lookup(op.getName().getStringRef());
  if (auto compare = dyn_cast<arith::CmpFOp>(op))
    pattern = kFloatTests.lookup(compare.getPredicate());
  if (auto compare = dyn_cast<arith::CmpIOp>(op))
    pattern = kIntegerTests.lookup(compare.getPredicate());
  if (pattern.empty())
    llvm::reportFatalInternalError("no CUDA for " + op.getName().getStringRef());
  return pattern;
}

} // namespace

TypeNames namesOf(vt::DType type) {
  constexpr std::array kNames{TypeNames{"float", "float"}, TypeNames{"int", "int"},
                              TypeNames{"bool", "int"}};
  static_assert(kNames.size() == schema::kDTypeTraits.size());
  return kNames[static_cast<size_t>(type)];
}

Expressions printRegion(Region &region, ArrayRef<std::string> arguments,
                        function_ref<std::string(int64_t)> indexOf, Writer &out) {
  DenseMap<Value, std::string> names;
  for (auto [argument, name] : llvm::zip_equal(region.getArguments(), arguments))
    names[argument] = name;
  auto lookUp = [&](ValueRange values) {
    return Expressions(llvm::map_range(values, [&](Value value) { return names.at(value); }));
  };

  int64_t count = 0;
  for (Operation &op : region.front().without_terminator()) {
    Value result = op.getResult(0);
    if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
      names[result] = printConstant(constant.getValue());
      continue;
    }
    Expressions x = lookUp(op.getOperands());
    x.resize(3);
    auto index = dyn_cast<vt::IndexOp>(op);
    std::string value = index ? indexOf(index.getLoopAttr().getInt())
                              : fmt::format(fmt::runtime(patternOf(op).str()), x[0], x[1], x[2]);
    names[result] = fmt::format("v{}", count++);
    out.line("const {} {} = {};", namesOf(vt::dtypeOf(result)).value, names[result], value);
  }
  return lookUp(region.front().getTerminator()->getOperands());
}

} // namespace voltaic::cuda
