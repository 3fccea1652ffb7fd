// The passes that turn `vt.grad` and `vt.batch` into ordinary ops, in the order in which they run.
include "compiler/ir/PerGraphPass.td"

def CheckRowsPass : PerGraphPass<"vt-check-rows"> {
  let summary = "Rejects a graph in which the rows of the batch affect each other";
  let description = "Padding would reach the real rows. The error is worded for the script's author.";
}

def ShareEqualRowsPass : PerGraphPass<"vt-share-equal-rows"> {
  let summary = "Lets the runtime compute equal rows once, where that keeps the bits";
  let description = "Such an entry gets `vt.rows_alike`, and also returns the terms of its metrics.";
}

def DifferentiatePass : PerGraphPass<"vt-differentiate"> {
  let summary = "Expands each vt.grad by reverse-mode differentiation";
}

def BoundBatchSumsPass : PerGraphPass<"vt-bound-batch-sums"> {
  let summary = "Stops each sum over the batch at the live rows, and removes the vt.batch markers";
}
