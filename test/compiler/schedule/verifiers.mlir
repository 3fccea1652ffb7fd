// RUN: voltaic-opt %s --split-input-file --verify-diagnostics

func.func @loop_and_axis_differ(%x: tensor<3xf32>) {
  // expected-error @+1 {{has a result whose axes are not its loops}}
  %y = vt.group map [4] over [] inputs(%x[0] : tensor<3xf32>) results([0] : tensor<3xf32>) epilogue {
  ^bb0(%a: f32):
    vt.yield %a : f32
  }
  return
}

// -----

func.func @result_misses_a_loop(%x: tensor<3xf32>) {
  // expected-error @+1 {{misses a parallel loop}}
  %y = vt.group map [3, 4] over [] inputs(%x[0] : tensor<3xf32>) results([0] : tensor<3xf32>) epilogue {
  ^bb0(%a: f32):
    vt.yield %a : f32
  }
  return
}

// -----

func.func @epilogue_yields_another_type(%x: tensor<3xf32>) {
  // expected-error @+1 {{has an epilogue that does not match}}
  %y = vt.group map [3] over [] inputs(%x[0] : tensor<3xf32>) results([0] : tensor<3xi32>) epilogue {
  ^bb0(%a: f32):
    vt.yield %a : f32
  }
  return
}

// -----

func.func @sum_without_terms(%x: tensor<3xf32>) {
  // expected-error @+1 {{has a prologue and summed loops only if its kind reduces}}
  %y = vt.group max [3] over [2] inputs(%x[0] : tensor<3xf32>) results([0] : tensor<3xf32>) epilogue {
  ^bb0(%a: f32):
    vt.yield %a : f32
  }
  return
}

// -----

func.func @no_such_vector_loop(%x: tensor<3xf32>) {
  // expected-error @+1 {{has a vector loop that is none of its loops}}
  %y = vt.group map [3] over [] vector 1
      inputs(%x[0] : tensor<3xf32>) results([0] : tensor<3xf32>) epilogue {
  ^bb0(%a: f32):
    vt.yield %a : f32
  }
  return
}

// -----

func.func @split_k_without_a_sum(%x: tensor<3xf32>) {
  // expected-error @+1 {{can use split-K only if it sums in chains}}
  %y = vt.group map [3] over [] {split_k_bytes = 64 : si64}
      inputs(%x[0] : tensor<3xf32>) results([0] : tensor<3xf32>) epilogue {
  ^bb0(%a: f32):
    vt.yield %a : f32
  }
  return
}

// -----

func.func @an_offset_too_many(%x: tensor<3xf32>) {
  // expected-error @+1 {{needs one offset for each result}}
  %y = vt.group map [3] over [] {vt.placement = #vt.placement<[0, 64]>}
      inputs(%x[0] : tensor<3xf32>) results([0] : tensor<3xf32>) epilogue {
  ^bb0(%a: f32):
    vt.yield %a : f32
  }
  return
}

// -----

func.func @sparse_map(%x: tensor<3xf32>) {
  // expected-error @+1 {{can have a sparse weight only as a factor}}
  %y = vt.group map [3] over [] {sparse = #vt.sparse<"w", loop = 0, starts = [0], terms = [], values = []>}
      inputs(%x[0] : tensor<3xf32>) results([0] : tensor<3xf32>) epilogue {
  ^bb0(%a: f32):
    vt.yield %a : f32
  }
  return
}

// -----

func.func @sparse_block_without_values(%x: tensor<4xf32>) {
  // expected-error @+1 {{has a sparse weight whose blocks do not match its loops}}
  %y = vt.group contract [3] over [4]
      {sparse = #vt.sparse<"w", loop = 0, starts = [0, 1], terms = [2], values = []>}
      terms(%x[1] : tensor<4xf32>) results([0] : tensor<3xf32>) prologue {
  ^bb0(%a: f32):
    vt.yield %a, %a : f32, f32
  } epilogue {
  ^bb0(%sum: f32):
    vt.yield %sum : f32
  }
  return
}
