#ifndef VOLTAIC_PLAN_OPS_TD
#define VOLTAIC_PLAN_OPS_TD

include "compiler/ir/Attributes.td"

def Vt_GroupKind : Vt_Enum<"GroupKind", "the main op of a fused group", [
  ["Map", "map"], ["Relayout", "relayout"], ["Contract", "contract"],
  ["SumChains", "sum_chains"], ["SumLanes", "sum_lanes"], ["Max", "max"],
  ["Scatter", "scatter"], ["CountDigits", "count_digits"], ["SortByDigit", "sort_by_digit"],
  ["Put", "put"], ["Quantize", "quantize"]]>;

def Vt_GroupOp : Vt_Op<"group", [Pure, IsolatedFromAbove, AttrSizedOperandSegments]> {
  let summary = "One kernel: a main op, with a fused prologue and epilogue";
  let description = [{
    The loops are `sizes`, which are parallel, followed by `summed`. Each tensor names a loop for
    each of its axes, or -1 for an axis of size 1. A tensor that is read may have an affine map of
    the loops instead, and gives zero out of bounds. A symbol there is the value of that operand.

    The `prologue` maps one element of each of `terms` to a term of the reduction, or to the two
    factors of a `contract`. The kinds reduce as `vt.reduce` and `vt.contract` do. A `scatter` reads
    updates and ids, and an id is an index of the one parallel loop that neither runs along.
    The `epilogue` maps the reduced value, if any, and one element of each of `inputs` to one
    element of each result. A part of a sum has that op's `part` operands as its last inputs.

    A result runs over every parallel loop, or else is a flag: a scalar bool that is true if any
    point yields true. A `relayout` is a copy between layouts whose innermost axes differ.

    A `quantize` is a map of which some results have a `#vt.blocks`. A `contract` whose terms have
    one is an int8 product.

    A `scatter` whose prologue yields four values is a `vt.segment_sum`. A `map` with `live` is a
    *sweep*: while that is 0, it changes nothing and may be skipped. A `put` is a `vt.put`.
    `count_digits` and `sort_by_digit` are one pass of a `vt.sort`, whose last parallel loop numbers
    the blocks of keys, whose summed loop numbers the digits, and whose epilogue gives a key's digit.
    These last three find their own way along each axis that has no loop.

    The optional attributes record decisions for the CPU. SIMD lanes run along `vector_loop`. With
    `split_k_bytes`, threads divide the sum among them, and keep their partial sums in a workspace
    of that size. `sparse` replaces a factor that is a pruned weight, and `dense_because` says why
    such a factor was not replaced.
  }];
  let arguments = (ins Vt_GroupKind:$kind, DenseI64ArrayAttr:$sizes, DenseI64ArrayAttr:$summed,
                       Variadic<Vt_Tensor>:$terms, ArrayAttr:$term_loops,
                       Variadic<Vt_Tensor>:$inputs, ArrayAttr:$input_loops,
                       Optional<Vt_Count>:$live, ArrayAttr:$result_loops,
                       DefaultValuedOptionalAttr<SI64Attr, "kNoLoop">:$vector_loop,
                       DefaultValuedOptionalAttr<SI64Attr, "0">:$split_k_bytes,
                       OptionalAttr<Vt_SparseAttr>:$sparse, OptionalAttr<StrAttr>:$dense_because);
  let results = (outs Variadic<Vt_Tensor>:$results);
  let regions = (region MaxSizedRegion<1>:$prologue, SizedRegion<1>:$epilogue);
  let assemblyFormat = [{
    $kind $sizes `over` $summed (`live` $live^)? (`vector` $vector_loop^)? attr-dict
    custom<Reads>("\"terms\"", $terms, type($terms), $term_loops)
    custom<Reads>("\"inputs\"", $inputs, type($inputs), $input_loops)
    custom<Writes>(type($results), $result_loops) (`prologue` $prologue^)? `epilogue` $epilogue
  }];
  let extraClassDeclaration = [{
    /// The terms, then the inputs, then the results.
    ::llvm::SmallVector<::voltaic::vt::Access> getAccesses();
    /// The parallel loops, then the summed ones.
    ::llvm::SmallVector<int64_t> getLoopSizes();
    bool reduces() { return !getPrologue().empty(); }
    bool sumsInChains() { return getKind() == GroupKind::Contract || getKind() == GroupKind::SumChains; }
    bool multipliesInt8();
    bool isFlag(::mlir::Value result);
    /// Whether the group only moves the elements of one tensor into another.
    bool isCopy();
    /// The number of terms in each result's sum. For a part of a sum, it is an average.
    int64_t getTermCount();
    /// The fraction of a sparse weight's blocks that `blocks` of them are.
    double getDensity(int64_t loop, int64_t blocks);
    /// Counts two operations for each FMA of a contraction, and none for other kinds.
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

def Vt_RegionKind : Vt_Enum<"RegionKind", "how the tiles of a region run",
    [["Parallel", "parallel"], ["Serial", "serial"]]>;

def Vt_RegionOp : Vt_Op<"region", [Pure]> {
  let summary = "Groups that are tiled together, so that what they pass on exists a tile at a time";
  let description = [{
    The body holds groups, reshapes, scans without a carry and further regions, all with their whole
    shapes, and it gives what they would give if they ran one after another. The rest of the op is a
    schedule.

    The region has loops of `sizes`, each cut into pieces of `tile`. The `vt.along` of a group names
    its own loop for each of them, and that of a reshape names an axis of its result. A scan has one
    loop, its iterations. The entry may be -1 for a loop that is not cut. In each tile, every op runs
    only that piece of its loops. A tensor that the body does not yield has memory for just one tile.

    The tiles of a `parallel` region are independent, and the whole region is one kernel. Those of a
    `serial` region run in row-major order. Only a serial region may cut a summed loop. The sum is
    then *carried*: it takes its terms tile by tile, in their usual order, and its epilogue runs
    after the last of them. No other op of the region may read its results.

    The loops of an inner region begin with those of the outer, whose tile it cuts further.

    With a `band`, a tile may leave out the columns that none of its rows can see. That changes no
    result unless one of the terminator's `guards` is true. If one is true once the tile has run,
    the tile has to run again with all its columns, and in a serial region so do all the others.
  }];
  let arguments = (ins Vt_RegionKind:$kind, DenseI64ArrayAttr:$sizes, DenseI64ArrayAttr:$tile,
                       OptionalAttr<Vt_BandAttr>:$band);
  let results = (outs Variadic<Vt_Tensor>:$results);
  let regions = (region SizedRegion<1>:$body);
  let assemblyFormat = [{
    $kind $sizes `tile` $tile (`band` $band^)? (`:` type($results)^)? attr-dict-with-keyword $body
  }];
  let extraClassDeclaration = [{
    bool isParallel() { return getKind() == RegionKind::Parallel; }
    bool cuts(size_t loop) { return getTile()[loop] < getSizes()[loop]; }
    /// The sizes of what the tiles divide: one tile of the enclosing region, and the whole of the
    /// loops that it lacks.
    ::llvm::SmallVector<int64_t> getExtent();
    ::mlir::OperandRange getYielded();
    ::mlir::OperandRange getGuards();
  }];
  let hasRegionVerifier = 1;
}

def Vt_RegionYieldOp : Vt_Op<"region_yield",
    [Pure, Terminator, AttrSizedOperandSegments, HasParent<"RegionOp">]> {
  let summary = "Ends a region";
  let description = "`values` are the region's results, and `guards` the flags that lift its band.";
  let arguments = (ins Variadic<Vt_Tensor>:$values, Variadic<Vt_BoolTensor>:$guards);
  let assemblyFormat = [{
    ($values^ `:` type($values))? (`guards` $guards^ `:` type($guards))? attr-dict
  }];
}

#endif
