#ifndef VOLTAIC_PLAN_OPS_TD
#define VOLTAIC_PLAN_OPS_TD

include "compiler/ir/Dialect.td"

def Vt_GroupKind : Vt_Enum<"GroupKind", "the main op of a fused group", [
  ["Map", "map"], ["Relayout", "relayout"], ["Contract", "contract"],
  ["SumChains", "sum_chains"], ["SumLanes", "sum_lanes"], ["Max", "max"],
  ["Scatter", "scatter"]]>;

def Vt_GroupOp : Vt_Op<"group", [Pure, IsolatedFromAbove, AttrSizedOperandSegments]> {
  let summary = "One main op with the elementwise work fused around it: one kernel";
  let description = [{
    The loops are `sizes`, which are parallel, followed by `summed`. Each tensor names a loop for
    each of its axes, or -1 for an axis of size 1. A tensor that is read may have an affine map of
    the loops instead, and gives zero out of range. A symbol there is the value of that input.

    `term` maps one element of each of `terms` to a term of the reduction; for `contract`, to its
    two factors. The kinds reduce as `vt.reduce` and `vt.contract` do. The terms of a `scatter` are
    the updates and the ids, which name a point of the one parallel loop that neither runs along.
    `body` maps the reduced value, if any, and one element of each of `inputs` to one element of
    each result.

    A result runs over every parallel loop, or else is a flag: a scalar bool, true if any element
    yields true. A `relayout` is a copy between layouts whose innermost axes differ.
    A part of a sum has that op's `part` operands as its last inputs.

    `vector_loop` is the loop that SIMD lanes run along. It is innermost in every tensor that has it.
  }];
  let arguments = (ins Vt_GroupKind:$kind, DenseI64ArrayAttr:$sizes, DenseI64ArrayAttr:$summed,
                       Variadic<Vt_Tensor>:$terms, ArrayAttr:$term_loops,
                       Variadic<Vt_Tensor>:$inputs, ArrayAttr:$input_loops,
                       Optional<Vt_Count>:$live, ArrayAttr:$result_loops,
                       OptionalAttr<I64Attr>:$vector_loop);
  let results = (outs Variadic<Vt_Tensor>:$results);
  let regions = (region MaxSizedRegion<1>:$term, SizedRegion<1>:$body);
  let assemblyFormat = [{
    $kind $sizes `over` $summed (`live` $live^)? (`vector` $vector_loop^)? attr-dict
    custom<Reads>("\"terms\"", $terms, type($terms), $term_loops)
    custom<Reads>("\"inputs\"", $inputs, type($inputs), $input_loops)
    custom<Writes>(type($results), $result_loops) (`term` $term^)? `body` $body
  }];
  let extraClassDeclaration = [{
    /// The terms, then the inputs, then the results.
    ::llvm::SmallVector<::voltaic::vt::Access> getAccesses();
    /// The parallel loops, then the summed ones.
    ::llvm::SmallVector<int64_t> getLoopSizes();
    bool reduces() { return !getTerm().empty(); }
    bool isFlag(::mlir::Value result);
    /// How many terms each result has: in a part of a sum, on average.
    int64_t getTermCount();
    /// Two for each FMA of a contraction.
    int64_t getFlops();
  }];
  let hasRegionVerifier = 1;
}

def Vt_YieldOp : Vt_Op<"yield", [Pure, Terminator, HasParent<"GroupOp">]> {
  let summary = "Ends a region of a group";
  let arguments = (ins Variadic<AnyTypeOf<[F32, I32, I1]>>:$values);
  let assemblyFormat = "$values attr-dict `:` type($values)";
}

def Vt_IndexOp : Vt_Op<"index", [Pure, HasParent<"GroupOp">]> {
  let summary = "The current index of one of the group's loops";
  let arguments = (ins I64Attr:$loop);
  let results = (outs I32:$result);
  let assemblyFormat = "$loop attr-dict";
}

#endif
