// The target-independent optimizations. None changes a bit of any result.
include "compiler/ir/PerGraphPass.td"

def FoldPass : PerGraphPass<"vt-fold"> {
  let summary = "Folds ops whose operands are constants";
  let description = [{
    The reference interpreter computes the result, so it has the bits that a kernel would give.
    Splats fold at any size, and other tensors only if they are small.
  }];
}

def AlgebraPass : PerGraphPass<"vt-algebra"> {
  let summary = "Applies exact algebraic identities and merges views";
  let description = [{
    An identity must hold for every value: `x * 1` becomes `x`, but `x + 0` stays, because it turns
    -0 into +0. Broadcasts, transposes and reshapes merge with each other and into contractions.
  }];
}

def CsePass : PerGraphPass<"vt-cse"> {
  let summary = "Eliminates common subexpressions";
  let description = "Ops of one block with the same operands and attributes are merged into one.";
}

def DcePass : PerGraphPass<"vt-dce"> {
  let summary = "Eliminates dead code";
  let description = "Removes the ops, and the values in scans, that no result depends on.";
}

def SimplifyPass : PerGraphPass<"vt-simplify"> {
  let summary = "Runs vt-fold, vt-algebra, vt-cse and vt-dce together";
  let description = "Each creates work for the others, so one sweep tries them all on every op.";
}

def SimplifySlicesPass : PerGraphPass<"vt-simplify-slices"> {
  let summary = "Makes the gradients of many slices, or of many parts, as cheap as the slices";
  let description = [{
    A long sum of spreads becomes a tree, whose leaves add a few of them in a small part of the
    result. The gradient of a part of a concatenation becomes a window of the whole gradient.
  }];
}

def ExpandSpreadsPass : PerGraphPass<"vt-expand-spreads"> {
  let summary = "Rewrites spreads into windows";
  let description = [{
    A spread says where each input element is written, and a window where each output element is
    read. After the map is inverted, kernels only ever have to compute where to read.
  }];
}

def ExpandMathPass : PerGraphPass<"vt-expand-math"> {
  let summary = "Decomposes composite elementwise ops into basic ones";
  let description = [{
    Ops such as `exp`, `tanh` and `max` are replaced by their definitions in compiler/math, which
    use only arithmetic that every processor rounds alike.

    The entry that draws the weights is left to `vt-fuse`, which expands such ops inside their
    kernels. It runs once, so simplifying their pieces would gain nothing, and it would be the
    largest graph by far: hundreds of ops for each weight.
  }];
}
