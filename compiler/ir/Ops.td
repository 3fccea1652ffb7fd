// The graph ops. Ops.cpp has the verifier and the index maps of each.
#ifndef VOLTAIC_OPS_TD
#define VOLTAIC_OPS_TD

include "compiler/ir/Dialect.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"

def Vt_IndexedOpInterface : OpInterface<"IndexedOp"> {
  let cppNamespace = "::voltaic::vt";
  let description = [{
    An op with one result that is a nest of loops over its operands. The analyses of the batch,
    tiling and `vmap` know an op only through this interface.
  }];
  let methods = [
    InterfaceMethod<"The loops, and the index maps of the operands and the result",
                    "::voltaic::vt::IterationSpace", "getIterationSpace", (ins), "",
                    "return ::voltaic::vt::IterationSpace($_op);">,
    InterfaceMethod<"Adapts the attributes once the result and operands have a new first axis",
                    "void", "addOuterLoop", (ins), "", "return;">,
    InterfaceMethod<"Whether `addOuterLoop` accepts that this operand has no new axis",
                    "bool", "mayLackOuterLoop", (ins "unsigned":$operand), "", "return false;">];
}

// `methods` are those that the op defines. Without any, it is elementwise.
class Vt_Indexed<list<string> methods = ["getIterationSpace", "addOuterLoop"]>
    : DeclareOpInterfaceMethods<Vt_IndexedOpInterface, methods>;

// ---- Declarations and sources ----

def Vt_StateKind : Vt_Enum<"StateKind", "what a persistent tensor is for",
    [["Weight", "weight"], ["ModelState", "model_state"], ["OptimizerState", "optimizer_state"]]>;

def Vt_StateOp : Vt_Op<"state", [HasParent<"::mlir::ModuleOp">]> {
  let summary = "Declares a tensor that lives from one call to the next";
  let description = "An entry point reads and replaces it through ports whose `vt.state` is `name`.";
  let arguments = (ins Vt_StateKind:$kind, StrAttr:$name, TypeAttrOf<Vt_Tensor>:$type);
  let assemblyFormat = "$kind $name `:` $type attr-dict";
}

def Vt_ConstantOp : Vt_Op<"constant", [Pure, AllTypesMatch<["value", "result"]>,
                                       Vt_Indexed<["getIterationSpace"]>]> {
  let summary = "A tensor known at compile time";
  let description = "The result is `value`, and has its type. A splat takes no memory at any size.";
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Vt_Tensor:$result);
  let assemblyFormat = "attr-dict $value";
}

def Vt_IotaOp : Vt_Op<"iota", [Pure, Vt_Indexed<>]> {
  let summary = "Each element's index along `axis`";
  let description = "`axis` is an axis of the result. Axis 1 of 2x3 gives `[[0, 1, 2], [0, 1, 2]]`.";
  let arguments = (ins I64Attr:$axis);
  let results = (outs Vt_IntTensor:$result);
  let assemblyFormat = "`axis` $axis attr-dict `:` type($result)";
  let hasVerifier = 1;
}

// ---- Elementwise ----

def Vt_Elementwise : Vt_Enum<"Elementwise", "an elementwise primitive", [
  ["Add", "add"], ["Sub", "sub"], ["Mul", "mul"], ["Div", "div"], ["Fma", "fma"],
  ["Sqrt", "sqrt"], ["Neg", "neg"], ["Abs", "abs"], ["Floor", "floor"],
  ["Eq", "eq"], ["Ne", "ne"], ["Lt", "lt"], ["Le", "le"], ["Select", "select"],
  ["And", "and"], ["Or", "or"], ["Xor", "xor"], ["Shl", "shl"], ["Shr", "shr"], ["Sar", "sar"],
  ["Copy", "copy"], ["Convert", "convert"], ["Bitcast", "bitcast"],
  ["Max", "max"], ["Min", "min"], ["GatedMul", "gated_mul"], ["StopGradient", "stop_gradient"],
  ["WithGradientOf", "with_gradient_of"],
  ["Exp", "exp"], ["Expm1", "expm1"], ["Log", "log"], ["Log1p", "log1p"], ["Tanh", "tanh"],
  ["Erf", "erf"], ["Sin", "sin"], ["Cos", "cos"], ["Pow", "pow"],
  ["Threefry0", "threefry0"], ["Threefry1", "threefry1"]]>;

def Vt_ElementwiseOpInterface : OpInterface<"ElementwiseOp"> {
  let cppNamespace = "::voltaic::vt";
  let description = [{
    An op whose operands and result have one shape, and whose elements are independent.
    The kinds up to `bitcast` are basic. `vt-expand-math` rewrites the others into those, so a
    back end sees basic kinds only.
  }];
  let methods = [InterfaceMethod<"Which primitive this is", "::voltaic::vt::Elementwise", "getKind">];
}

class Vt_ElementwiseOp<string mnemonic, string kind, string meaning, list<Trait> traits,
                       string types = "The operands and the result have one type.">
    : Vt_Op<mnemonic, traits # [Pure, Vt_ElementwiseOpInterface, Vt_IndexedOpInterface,
                                SameOperandsAndResultShape]> {
  let summary = meaning;
  let description = meaning # ". It applies to each element alone. " # types;
  let extraClassDeclaration =
      "::voltaic::vt::Elementwise getKind() { return ::voltaic::vt::Elementwise::" # kind # "; }";
}

class Vt_Unary<string mnemonic, string kind, string meaning, Type tensor = Vt_FloatTensor>
    : Vt_ElementwiseOp<mnemonic, kind, meaning, [AllTypesMatch<["input", "result"]>]> {
  let arguments = (ins tensor:$input);
  let results = (outs tensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($result)";
}

class Vt_Binary<string mnemonic, string kind, string meaning, Type tensor = Vt_NumberTensor>
    : Vt_ElementwiseOp<mnemonic, kind, meaning, [AllTypesMatch<["lhs", "rhs", "result"]>]> {
  let arguments = (ins tensor:$lhs, tensor:$rhs);
  let results = (outs tensor:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($result)";
}

class Vt_IsMaskOf<string value, string mask>
    : TypesMatchWith<"`" # mask # "` is bool with the shape of `" # value # "`", value, mask,
        "::llvm::cast<::mlir::ShapedType>($_self).clone(::mlir::IntegerType::get($_self.getContext(), 1))">;

class Vt_Compare<string mnemonic, string kind, string meaning>
    : Vt_ElementwiseOp<mnemonic, kind, meaning,
                       [AllTypesMatch<["lhs", "rhs"]>, Vt_IsMaskOf<"lhs", "result">],
                       "The operands have one type, and the result is bool with their shape."> {
  let arguments = (ins Vt_NumberTensor:$lhs, Vt_NumberTensor:$rhs);
  let results = (outs Vt_BoolTensor:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($lhs)";
}

class Vt_Cast<string mnemonic, string kind, string meaning, Type tensor>
    : Vt_ElementwiseOp<mnemonic, kind, meaning, [],
                       "The result has the input's shape and another element type."> {
  let arguments = (ins tensor:$input);
  let results = (outs Vt_NumberTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
  let hasVerifier = 1;
}

class Vt_Threefry<string word>
    : Vt_ElementwiseOp<"threefry" # word, "Threefry" # word,
                       "Word " # word # " of Threefry-2x32 with 20 rounds",
                       [AllTypesMatch<["key0", "key1", "count0", "count1", "result"]>]> {
  let arguments = (ins Vt_IntTensor:$key0, Vt_IntTensor:$key1,
                       Vt_IntTensor:$count0, Vt_IntTensor:$count1);
  let results = (outs Vt_IntTensor:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

def Vt_AddOp : Vt_Binary<"add", "Add", "Sum; integers wrap">;
def Vt_SubOp : Vt_Binary<"sub", "Sub", "Difference; integers wrap">;
def Vt_MulOp : Vt_Binary<"mul", "Mul", "Product; integers wrap">;
def Vt_DivOp : Vt_Binary<"div", "Div", "IEEE-754 quotient", Vt_FloatTensor>;
def Vt_SqrtOp : Vt_Unary<"sqrt", "Sqrt", "IEEE-754 square root">;
def Vt_NegOp : Vt_Unary<"neg", "Neg", "Flips the sign bit">;
def Vt_AbsOp : Vt_Unary<"abs", "Abs", "Clears the sign bit">;
def Vt_FloorOp : Vt_Unary<"floor", "Floor", "Rounds toward minus infinity">;
def Vt_EqOp : Vt_Compare<"eq", "Eq", "Equal; false for NaN">;
def Vt_NeOp : Vt_Compare<"ne", "Ne", "Not equal; true for NaN">;
def Vt_LtOp : Vt_Compare<"lt", "Lt", "Less; signed, and false for NaN">;
def Vt_LeOp : Vt_Compare<"le", "Le", "Less or equal; signed, and false for NaN">;
def Vt_AndOp : Vt_Binary<"and", "And", "Bitwise and", Vt_BitsTensor>;
def Vt_OrOp : Vt_Binary<"or", "Or", "Bitwise or", Vt_BitsTensor>;
def Vt_XorOp : Vt_Binary<"xor", "Xor", "Bitwise exclusive or", Vt_BitsTensor>;
def Vt_ShlOp : Vt_Binary<"shl", "Shl", "Shifts left by the low five bits of `rhs`", Vt_IntTensor>;
def Vt_ShrOp : Vt_Binary<"shr", "Shr",
    "Shifts right by the low five bits of `rhs`, filling with zeros", Vt_IntTensor>;
def Vt_SarOp : Vt_Binary<"sar", "Sar",
    "Shifts right by the low five bits of `rhs`, keeping the sign", Vt_IntTensor>;
def Vt_ConvertOp : Vt_Cast<"convert", "Convert",
    "Changes the element type; f32 to i32 truncates and saturates, and NaN gives 0", Vt_Tensor>;
def Vt_BitcastOp : Vt_Cast<"bitcast", "Bitcast", "Reads f32 bits as i32, or back", Vt_NumberTensor>;
def Vt_MaxOp : Vt_Binary<"max", "Max", "`lhs` if it is greater or NaN, else `rhs`">;
def Vt_MinOp : Vt_Binary<"min", "Min", "`lhs` if it is less or NaN, else `rhs`">;
def Vt_GatedMulOp : Vt_Binary<"gated_mul", "GatedMul",
    "+0 where `lhs` is zero, else the product; differentiates as a product", Vt_FloatTensor>;
def Vt_StopGradientOp : Vt_Unary<"stop_gradient", "StopGradient", "The input, with no derivative">;
def Vt_WithGradientOfOp : Vt_Binary<"with_gradient_of", "WithGradientOf",
    "`lhs`, whose gradient goes to `rhs` instead", Vt_FloatTensor>;
def Vt_ExpOp : Vt_Unary<"exp", "Exp", "Exponential">;
def Vt_Expm1Op : Vt_Unary<"expm1", "Expm1", "exp(x) - 1, accurate near 0">;
def Vt_LogOp : Vt_Unary<"log", "Log", "Natural logarithm">;
def Vt_Log1pOp : Vt_Unary<"log1p", "Log1p", "log(1 + x), accurate near 0">;
def Vt_TanhOp : Vt_Unary<"tanh", "Tanh", "Hyperbolic tangent">;
def Vt_ErfOp : Vt_Unary<"erf", "Erf", "Error function">;
def Vt_SinOp : Vt_Unary<"sin", "Sin", "Sine">;
def Vt_CosOp : Vt_Unary<"cos", "Cos", "Cosine">;
def Vt_PowOp : Vt_Binary<"pow", "Pow", "`lhs` to the power `rhs`", Vt_FloatTensor>;
def Vt_Threefry0Op : Vt_Threefry<"0">;
def Vt_Threefry1Op : Vt_Threefry<"1">;

def Vt_FmaOp : Vt_ElementwiseOp<"fma", "Fma", "`lhs * rhs + addend`, rounded once",
                                [AllTypesMatch<["lhs", "rhs", "addend", "result"]>]> {
  let arguments = (ins Vt_FloatTensor:$lhs, Vt_FloatTensor:$rhs, Vt_FloatTensor:$addend);
  let results = (outs Vt_FloatTensor:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

def Vt_SelectOp : Vt_ElementwiseOp<"select", "Select", "`chosen` where `mask` holds, else `other`",
    [AllTypesMatch<["chosen", "other", "result"]>, Vt_IsMaskOf<"result", "mask">],
    "`chosen` and `other` have the result's type, and `mask` is bool with its shape."> {
  let arguments = (ins Vt_BoolTensor:$mask, Vt_Tensor:$chosen, Vt_Tensor:$other);
  let results = (outs Vt_Tensor:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

// ---- Views ----

class Vt_View<string mnemonic, Trait indexed = Vt_Indexed<>>
    : Vt_Op<mnemonic, [Pure, SameOperandsAndResultElementType, indexed]> {
  let results = (outs Vt_Tensor:$result);
  let hasVerifier = 1;
}

def Vt_BroadcastOp : Vt_View<"broadcast"> {
  let summary = "Repeats the input along new axes";
  let description = [{
    Input axis `i` becomes result axis `axes[i]`. `axes` ascends, and each input size equals
    that of its result axis or is 1.
  }];
  let arguments = (ins Vt_Tensor:$input, DenseI64ArrayAttr:$axes);
  let assemblyFormat = "$input $axes attr-dict `:` type($input) `to` type($result)";
}

def Vt_TransposeOp : Vt_View<"transpose"> {
  let summary = "Reorders the axes";
  let description = "Result axis `i` is input axis `axes[i]`. `axes` is a permutation.";
  let arguments = (ins Vt_Tensor:$input, DenseI64ArrayAttr:$axes);
  let assemblyFormat = "$input $axes attr-dict `:` type($input) `to` type($result)";
}

def Vt_ReshapeOp : Vt_View<"reshape", Vt_Indexed<["getIterationSpace"]>> {
  let summary = "Changes the shape";
  let description = "The result has as many elements as the input, in the same row-major order.";
  let arguments = (ins Vt_Tensor:$input);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
}

def Vt_WindowOp : Vt_View<"window"> {
  let summary = "Result element `i` is input element `map(i)`, or zero if there is none";
  let description = [{
    This is slicing, padding and flipping, and the patches of pooling. A contraction of a window is
    a convolution: `(o, k) -> (o * 2 + k - 1)` has stride 2 and padding 1.

    `map` goes from the result's axes to the input's, and has no symbols.
    Only a linear `map` has a derivative. `vt-expand-spreads` also uses `floordiv` and `mod`.
  }];
  let arguments = (ins Vt_Tensor:$input, AffineMapAttr:$map);
  let assemblyFormat = "$input `at` $map attr-dict `:` type($input) `to` type($result)";
}

def Vt_SpreadOp : Vt_View<"spread"> {
  let summary = "Result element `map(i)`, if there is one, is input element `i`; the rest are zero";
  let description = [{
    The transpose of a window. `map` is linear, and sends no two elements to one place.
  }];
  let arguments = (ins Vt_Tensor:$input, AffineMapAttr:$map);
  let assemblyFormat = "$input `at` $map attr-dict `:` type($input) `to` type($result)";
}

def Vt_CopyOp : Vt_Unary<"copy", "Copy", "The input, stored in memory of its own", Vt_Tensor>;

// ---- Sums and their parts ----

def Vt_SumOpInterface : OpInterface<"SumOp"> {
  let cppNamespace = "::voltaic::vt";
  let description = "An op whose reduced loops may be bounded by `live`, or by a `part`.";
  let methods = [InterfaceMethod<"Null if all terms count", "::mlir::Value", "getLive">,
                 InterfaceMethod<"", "::mlir::MutableOperandRange", "getLiveMutable">,
                 InterfaceMethod<"", "::mlir::MutableOperandRange", "getPartMutable">];
}

// Tiling cuts a sum in chains into parts that keep its order. In place of `live`, a part has the
// operands `begin`, `end` and perhaps `start`, and a `#vt.part`. It takes the terms from number
// `begin` up to `end`, in chains that count from `begin`. `start` has the result's shape. It replaces
// the +0 from which the total starts or, in a part that is one chain, from which that chain starts.
class Vt_Sum<string mnemonic, list<Trait> traits = [Vt_Indexed<>]>
    : Vt_Op<mnemonic, traits # [Pure, AttrSizedOperandSegments, Vt_SumOpInterface]> {
  string extent = "(`live` $live^)? (`part` `(` $part^ `:` type($part) `)`)? attr-dict";
  let hasVerifier = 1;
}

// ---- Indexing by data ----

def Vt_GatherOp : Vt_Op<"gather", [Pure, AllElementTypesMatch<["table", "result"]>,
    Vt_Indexed<["getIterationSpace", "addOuterLoop", "mayLackOuterLoop"]>]> {
  let summary = "Looks up each id in the table; an id out of range gives zeros";
  let description = [{
    `table` is [shared..., entries, rest...] and `ids` is [shared..., places...], where `shared`
    counts the axes that they have in common. The result is [shared..., places..., rest...].
  }];
  let arguments = (ins Vt_Tensor:$table, Vt_IntTensor:$ids, I64Attr:$shared);
  let results = (outs Vt_Tensor:$result);
  let assemblyFormat = [{
    $table `,` $ids `shared` $shared attr-dict `:` type($table) `,` type($ids) `to` type($result)
  }];
  let hasVerifier = 1;
}

def Vt_ScatterAddOp : Vt_Sum<"scatter_add"> {
  let summary = "The transpose of `gather`: each entry is the sum of the updates that name it";
  let description = [{
    The shapes are those of a `gather` whose table is the result and whose result is `updates`.
    The order is that of `sum_chains` over all the places, where a place with another id is a term
    of zero. With `live`, the first axis of the places stops at that index.
  }];
  let arguments = (ins Vt_FloatTensor:$updates, Vt_IntTensor:$ids, I64Attr:$shared,
                       Optional<Vt_Count>:$live, Variadic<Vt_NumberTensor>:$part);
  let results = (outs Vt_FloatTensor:$result);
  let assemblyFormat = "$updates `,` $ids `shared` $shared" # extent #
                       "`:` type($updates) `,` type($ids) `to` type($result)";
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$updates,
                                 "::mlir::Value":$ids, "uint64_t":$shared, "::mlir::Value":$live), [{
    build($_builder, $_state, type, updates, ids, shared, live, ::mlir::ValueRange());
  }]>];
}

// ---- What planning makes of scatter-adds ----

def Vt_SortOp : Vt_Op<"sort", [Pure, AllTypesMatch<["input", "keys", "places"]>]> {
  let summary = "Sorts along the last axis by the low `bits` bits, and keeps ties in their order";
  let description = [{
    `keys` are the sorted elements, and `places` the index that each had along that axis.
    `[5, 2, 5, 0]` gives the keys `[0, 2, 5, 5]` and the places `[3, 1, 0, 2]`.
  }];
  let arguments = (ins Vt_IntTensor:$input, I64Attr:$bits);
  let results = (outs Vt_IntTensor:$keys, Vt_IntTensor:$places);
  let assemblyFormat = "$input `bits` $bits attr-dict `:` type($input)";
  let hasVerifier = 1;
}

def Vt_SegmentSumOp : Vt_Sum<"segment_sum", [Vt_Indexed<["getIterationSpace"]>,
    AllShapesMatch<["segments", "sources", "places"]>]> {
  let summary = "A `scatter_add` whose terms are listed entry by entry";
  let description = [{
    `updates` and the result are as for `scatter_add`. The three lists are [shared..., terms].

    An i32 `segments` ascends, and has each term's entry. A bool one is true at the first term of
    each segment, term 0 among them, and the segment that starts at term `k` is entry `k`.

    Term `k` is update number `sources[k]`, or zero if there is none, or if `live` or `part` leaves
    it out. A segment's terms are added in order, and a new chain starts wherever
    `places[k] floordiv 256` changes. A `part` is not one chain.
  }];
  let arguments = (ins Vt_FloatTensor:$updates, Vt_BitsTensor:$segments, Vt_IntTensor:$sources,
                       Vt_IntTensor:$places, Optional<Vt_Count>:$live,
                       Variadic<Vt_NumberTensor>:$part);
  let results = (outs Vt_FloatTensor:$result);
  let assemblyFormat = "$updates `,` $segments `,` $sources `,` $places" # extent # [{
    `:` type($updates) `,` type($segments) `,` type($sources) `,` type($places) `to` type($result)
  }];
  let extraClassDeclaration = [{
    /// The number of operands before `live` and `part`.
    static constexpr size_t kTermOperands = 4;
  }];
}

def Vt_PutOp : Vt_Op<"put", [Pure, AllTypesMatch<["table", "result"]>,
                             AllElementTypesMatch<["table", "rows"]>]> {
  let summary = "The table, with row `ids[i]` replaced by `rows[i]`";
  let description = [{
    An id out of range replaces nothing, and the others are distinct. A plan keeps the result in the
    table's memory, so its cost is that of the rows.
  }];
  let arguments = (ins Vt_Tensor:$table, Vt_IntTensor:$ids, Vt_Tensor:$rows);
  let results = (outs Vt_Tensor:$result);
  let assemblyFormat = "operands attr-dict `:` type($table) `,` type($ids) `,` type($rows)";
  let hasVerifier = 1;
}

// ---- Loops ----

def Vt_ScanOp : Vt_Op<"scan", [Pure, IsolatedFromAbove, AttrSizedOperandSegments]> {
  let summary = "Runs its body `length` times, carrying values between iterations";
  let description = [{
    The body has an argument for each operand: the carried values, which start as `initial`; this
    iteration's item of each of `sequences`, whose first axis is `length`; and `captures` as they
    are. It yields the next carried values, whose types do not change, and then its outputs.

    The results are the last carried values, and then each output with a first axis of `length`,
    which is at least 1. With `reverse` the items are taken from the last to the first, and each
    output keeps its item's place. Without carried values the iterations are independent, and a
    back end may run them in parallel.
  }];
  let arguments = (ins I64Attr:$length, UnitAttr:$reverse, Variadic<Vt_Tensor>:$initial,
                       Variadic<Vt_Tensor>:$sequences, Variadic<Vt_Tensor>:$captures);
  let results = (outs Variadic<Vt_Tensor>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $length (`reverse` $reverse^)? `from` `(` $initial `)` `over` `(` $sequences `)`
    `with` `(` $captures `)` attr-dict `:` functional-type(operands, results) $body
  }];
  let extraClassDeclaration = [{
    size_t getCarriedCount() { return getInitial().size(); }
    bool isSequence(size_t operand) {
      return operand >= getCarriedCount() && operand < getCarriedCount() + getSequences().size();
    }
    ::mlir::Operation *getYield() { return getBody().front().getTerminator(); }
  }];
  let hasRegionVerifier = 1;
}

def Vt_NextOp : Vt_Op<"next", [Pure, Terminator, HasParent<"ScanOp">]> {
  let summary = "Ends an iteration of a scan";
  let description = "`values` are the next carried values, and then this iteration's outputs.";
  let arguments = (ins Variadic<Vt_Tensor>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

// ---- Reductions and contractions ----

def Vt_Reduction : Vt_Enum<"Reduction", "how a reduction combines its terms",
    [["SumChains", "sum_chains"], ["SumLanes", "sum_lanes"], ["Max", "max"], ["Any", "any"]]>;

def Vt_ReduceOp : Vt_Sum<"reduce", [AllElementTypesMatch<["input", "result"]>, Vt_Indexed<>]> {
  let summary = "Combines the elements along `axes`, which the result lacks";
  let description = [{
    `axes` ascends and is not empty. The terms are numbered in row-major order over `axes`.

    - `sum_chains` (f32): each run of 256 terms is added in ascending order from +0, and the runs'
      results are added in ascending order to a total that starts at +0.
    - `sum_lanes` (f32, one axis): term `i` is added to lane `i % 32`, each lane ascending from +0.
      Then lane `i + 16` is added to lane `i`, and likewise for 8, 4, 2 and 1.
    - `max` (f32): NaN if any term is, else the greatest term plus +0, or minus infinity if there
      is none. The addition turns -0 into +0, so the order of the terms cannot show.
    - `any` (bool, all axes): whether a term is true.

    With `live` (`sum_chains` only), the first of `axes` stops at that index.
  }];
  let arguments = (ins Vt_Reduction:$kind, Vt_Tensor:$input, DenseI64ArrayAttr:$axes,
                       Optional<Vt_Count>:$live, Variadic<Vt_NumberTensor>:$part);
  let results = (outs Vt_Tensor:$result);
  let assemblyFormat = "$kind $input $axes" # extent # "`:` type($input) `to` type($result)";
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "::voltaic::vt::Reduction":$kind,
                                 "::mlir::Value":$input, "::llvm::ArrayRef<int64_t>":$axes,
                                 "::mlir::Value":$live), [{
    build($_builder, $_state, type, kind, input, axes, live, ::mlir::ValueRange());
  }]>];
}

def Vt_Factor : Vt_Enum<"Factor", "an operand of a contraction", [["Lhs", "lhs"], ["Rhs", "rhs"]]>;

def Vt_ContractOp : Vt_Sum<"contract",
    [Vt_Indexed<["getIterationSpace", "addOuterLoop", "mayLackOuterLoop"]>]> {
  let summary = "Sums products of two tensors, as an einsum does";
  let description = [{
    Each operand names a loop for each of its axes, none twice. Loops below the result's rank are
    its axes, and each occurs in one operand or both. The rest are summed, in row-major order of
    their numbers, and occur in both operands. `a @ b` is `[0, 2]` with `[2, 1]`.

    The order is that of `sum_chains`, with each term entering its run by one FMA. With `live`,
    the first summed loop stops at that index.

    With `int8`, each chain is a block of an int8 product, as docs/numerics.md defines it, and the
    attribute names the narrow factor. A part of such a sum begins at a multiple of 256, and has
    no `start` if it is one chain.
  }];
  let arguments = (ins Vt_FloatTensor:$lhs, DenseI64ArrayAttr:$lhs_loops,
                       Vt_FloatTensor:$rhs, DenseI64ArrayAttr:$rhs_loops,
                       Optional<Vt_Count>:$live, Variadic<Vt_NumberTensor>:$part,
                       OptionalAttr<Vt_Factor>:$int8);
  let results = (outs Vt_FloatTensor:$result);
  let assemblyFormat = "$lhs $lhs_loops `,` $rhs $rhs_loops (`int8` $int8^)?" # extent #
                       "`:` type($lhs) `,` type($rhs) `to` type($result)";
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "::mlir::Value":$lhs,
                                 "::llvm::ArrayRef<int64_t>":$lhsLoops, "::mlir::Value":$rhs,
                                 "::llvm::ArrayRef<int64_t>":$rhsLoops, "::mlir::Value":$live), [{
    build($_builder, $_state, type, lhs, lhsLoops, rhs, rhsLoops, live, ::mlir::ValueRange(),
          FactorAttr());
  }]>];
  let extraClassDeclaration = [{
    /// The size of every loop: the result's axes, then the summed loops.
    ::llvm::SmallVector<int64_t> getLoopSizes();
  }];
}

def Vt_QuantizeOp : Vt_Op<"quantize", [Pure, SameOperandsAndResultShape, Vt_IndexedOpInterface]> {
  let summary = "The input, stored in eight bits as a factor of int8 products";
  let description = [{
    The result's type has a `#vt.blocks`, and only such products can read it. Planning makes these
    ops, and first sets the terms to zero that a product's `live` or `part` leaves out.
  }];
  let arguments = (ins Vt_FloatTensor:$input);
  let results = (outs Vt_FloatTensor:$result);
  let assemblyFormat = "$input attr-dict `:` type($input) `to` type($result)";
  let hasVerifier = 1;
}

// ---- Markers that passes remove ----

def Vt_BatchOp : Vt_Op<"batch", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "Marks the first axis of the input as the batch";
  let description = "The result is the input, which has an axis. Rows from `live` on are padding.";
  let arguments = (ins Vt_Tensor:$input, Vt_Count:$live);
  let results = (outs Vt_Tensor:$result);
  let assemblyFormat = "$input `live` $live attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Vt_GradOp : Vt_Op<"grad", [Pure, AllTypesMatch<["output", "seed"]>,
    RangedTypesMatchWith<"each gradient has its input's type", "inputs", "gradients", "$_self">]> {
  let summary = "The gradients of `sum(output * seed)`, with `seed` held constant";
  let description = [{
    `seed` has the type of `output`, and each gradient that of its input. An input that `output`
    does not depend on gets zeros. The contributions of a value's uses are added in program order.
  }];
  let arguments = (ins Vt_FloatTensor:$output, Vt_FloatTensor:$seed,
                       Variadic<Vt_FloatTensor>:$inputs);
  let results = (outs Variadic<Vt_FloatTensor>:$gradients);
  let assemblyFormat = [{
    $output `seed` $seed `wrt` `(` $inputs `)` attr-dict `:` type($output) `,` `(` type($inputs) `)`
  }];
}

#endif
