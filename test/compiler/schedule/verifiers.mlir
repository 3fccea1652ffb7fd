// RUN: voltaic-opt %s --split-input-file --verify-diagnostics

func.func @loop_and_axis_differ(%x: tensor<3xf32>) {
  // expected-error @+1 {{has a result whose axes are not its loops}}
  %y = vt.group map [4] over [] inputs(%x[0] : tensor<3xf32>) results([0] : tensor<3xf32>) body {
  ^bb0(%a: f32):
    vt.yield %a : f32
  }
  return
}

// -----

func.func @result_misses_a_loop(%x: tensor<3xf32>) {
  // expected-error @+1 {{misses a parallel loop}}
  %y = vt.group map [3, 4] over [] inputs(%x[0] : tensor<3xf32>) results([0] : tensor<3xf32>) body {
  ^bb0(%a: f32):
    vt.yield %a : f32
  }
  return
}

// -----

func.func @body_yields_another_type(%x: tensor<3xf32>) {
  // expected-error @+1 {{has a body that does not match}}
  %y = vt.group map [3] over [] inputs(%x[0] : tensor<3xf32>) results([0] : tensor<3xi32>) body {
  ^bb0(%a: f32):
    vt.yield %a : f32
  }
  return
}

// -----

func.func @sum_without_terms(%x: tensor<3xf32>) {
  // expected-error @+1 {{has a term region and summed loops only if its kind reduces}}
  %y = vt.group max [3] over [2] inputs(%x[0] : tensor<3xf32>) results([0] : tensor<3xf32>) body {
  ^bb0(%a: f32):
    vt.yield %a : f32
  }
  return
}
