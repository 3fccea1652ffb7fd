#ifndef VOLTAIC_ATTRIBUTES_TD
#define VOLTAIC_ATTRIBUTES_TD

include "compiler/ir/Dialect.td"
include "mlir/IR/AttrTypeBase.td"

class Vt_Attr<string name, string keyword> : AttrDef<Vt_Dialect, name> {
  let mnemonic = keyword;
}

// An enum of runtime/abi/manifest.fbs, so that the IR and the manifest cannot disagree on its cases.
class Vt_SchemaEnum<string name, string default = "">
    : AttrParameter<"::voltaic::schema::" # name, name> {
  let parser = "parseEnumerator($_parser, schema::EnumValues" # name # "(), schema::EnumName" # name # ")";
  let printer = "$_printer << schema::snakeCase(schema::EnumName" # name # "($_self))";
  let defaultValue = !if(!empty(default), "", "::voltaic::schema::" # name # "::" # default);
}

def Vt_EntryAttr : Vt_Attr<"Entry", "entry"> {
  let summary = "What an entry point does, and for which batches";
  let description = [{
    It is the function's `vt.entry`, and has the fields of `Entry` in the manifest. For example,
    `#vt.entry<train, length = 16, form = short, rows = 5>` is the training step for a last batch of
    five rows from the bucket of length 16. The function's name is only a label.
  }];
  let parameters = (ins Vt_SchemaEnum<"EntryKind">:$kind,
                        DefaultValuedParameter<"int64_t", "0">:$length,
                        Vt_SchemaEnum<"BatchForm", "Full">:$form,
                        DefaultValuedParameter<"int64_t", "0">:$rows,
                        DefaultValuedParameter<"bool", "false">:$shard);
  let assemblyFormat = "`<` $kind (`,` struct($length, $form, $rows, $shard)^)? `>`";
  let genVerifyDecl = 1;
}

def Vt_PortAttr : Vt_Attr<"Port", "port"> {
  let summary = "What the runtime passes in an argument, or finds in a result";
  let description = [{
    It is the `vt.port` of each argument and result of an entry point that is not state. The name
    tells ports of one role apart, as in `#vt.port<metric_sum "loss">`.
  }];
  let parameters = (ins Vt_SchemaEnum<"Role">:$role, StringRefParameter<>:$name);
  let assemblyFormat = "`<` $role `` custom<PortName>($name) `>`";
}

def Vt_CauseAttr : Vt_Attr<"Cause", "cause"> {
  let summary = "An operation of the script that rules something out, for use in messages";
  let parameters = (ins StringRefParameter<>:$how, StringRefParameter<>:$file, "unsigned":$line,
                        "unsigned":$column);
  let assemblyFormat = "`<` $how `at` $file `` `:` `` $line `` `:` `` $column `>`";
}

def Vt_MappedAxisAttr : Vt_Attr<"MappedAxis", "mapped_axis"> {
  let summary = "The axis that one call of a `vmap` function runs over";
  let description = "The place of the call tells axes of one `count` apart, and names it in reports.";
  let parameters = (ins "int64_t":$count, StringRefParameter<>:$file, "unsigned":$line,
                        "unsigned":$column);
  let assemblyFormat = "`<` $count `at` $file `` `:` `` $line `` `:` `` $column `>`";
}

def Vt_PartAttr : Vt_Attr<"Part", "part"> {
  let summary = "What is known at compile time about a part of a sum (see `Vt_Sum` in Ops.td)";
  let description = [{
    The part takes `terms` terms on average. `grain` divides its `begin`, and its `end` too unless
    the live rows end there. With `one_chain` it never takes more terms than a chain has, and with
    `has_start` it has the operand `start`.
  }];
  let parameters = (ins "int64_t":$terms, "int64_t":$grain,
                        DefaultValuedParameter<"bool", "false">:$one_chain,
                        DefaultValuedParameter<"bool", "false">:$has_start);
  let assemblyFormat = "`<` struct(params) `>`";
  let genVerifyDecl = 1;
}

def Vt_PanelsAttr : Vt_Attr<"Panels", "panels"> {
  let summary = "A tensor's layout, as the encoding of its type";
  let description = [{
    `axis` is cut into panels of `width` elements, and the last panel is padded. Panels follow each
    other in memory. Within one, the other axes are in row-major order and `axis` is innermost.
    A tensor with no encoding is dense and row-major.

    An item of a scan's sequence lies inside the sequence, whose panels are `stride` elements apart.
  }];
  let parameters = (ins "int64_t":$axis, "int64_t":$width,
                        DefaultValuedParameter<"int64_t", "0">:$stride);
  let assemblyFormat = "`<` `axis` $axis `,` `width` $width (`,` `stride` $stride^)? `>`";
}

def Vt_BlocksAttr : Vt_Attr<"Blocks", "blocks"> {
  let summary = "The encoding of a tensor that is stored as a factor of int8 products";
  let description = [{
    The terms run along `axes`, in row-major order of that list, and each point of the other axes is
    a line. Each chain of a line is one block, which is rotated, rounded to eight bits and stored
    with its scale. Each back end arranges those bytes in its own way. On the CPU, the lines lie
    in panels of `width` along `panel_axis`, if there is one.
  }];
  let parameters = (ins ArrayRefParameter<"int64_t">:$axes, "bool":$narrow,
                        DefaultValuedParameter<"int64_t", "-1">:$panel_axis,
                        DefaultValuedParameter<"int64_t", "0">:$width);
  let assemblyFormat = "`<` `[` $axes `]` `,` struct($narrow, $panel_axis, $width) `>`";
}

def Vt_SparseAttr : Vt_Attr<"Sparse", "sparse"> {
  let summary = "The nonzero blocks of the pruned weight that a group multiplies by";
  let description = [{
    The weight runs along the parallel loop `loop`, which is cut into strips of `kBlockOutputs`. A
    block is one term of one strip: `terms` has its number, and `values` its weights. `starts` has
    the first block of each chain of each strip, and then the number of blocks.
  }];
  let parameters = (ins StringRefParameter<>:$name, "int64_t":$loop,
                        "::mlir::DenseI32ArrayAttr":$starts, "::mlir::DenseI32ArrayAttr":$terms,
                        "::mlir::DenseF32ArrayAttr":$values);
  let assemblyFormat = "`<` $name `,` struct($loop, $starts, $terms, $values) `>`";
}

def Vt_BandAttr : Vt_Attr<"Band", "band"> {
  let summary = "The diagonals that a causal or sliding mask leaves visible";
  let description = [{
    `rows` and `columns` are loops of a region. Column `c` is visible from row `r` if `c - r` is at
    least `lowest` and at most `highest`.
  }];
  let parameters = (ins "int64_t":$rows, "int64_t":$columns, "int64_t":$lowest, "int64_t":$highest);
  let assemblyFormat = "`<` struct(params) `>`";
}

def Vt_PlacementAttr : Vt_Attr<"Placement", "placement"> {
  let summary = "The offsets in the arena of the results and the workspace of an op of a plan";
  let description = [{
    A workspace is only live while the op runs. It holds the partial sums of split-K, or the arena
    of a body. That of a sum which a serial region cuts is live as long as the region. -1 stands for
    no workspace, and for a result that is returned or carried.
  }];
  let parameters = (ins "::mlir::DenseI64ArrayAttr":$results,
                        DefaultValuedParameter<"int64_t", "-1">:$workspace);
  let assemblyFormat = "`<` $results (`,` `workspace` $workspace^)? `>`";
}

#endif
