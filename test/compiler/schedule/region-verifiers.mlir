// RUN: voltaic-opt %s --split-input-file --verify-diagnostics
!m = tensor<8x8xf32>
func.func @a_serial_region_may_cut_a_sum(%x: !m) {
  vt.region serial [8] tile [4] {
    %y = vt.group sum_chains [8] over [8] {vt.along = array<i64: 1>} terms(%x[0, 1] : !m) results([0] : tensor<8xf32>) prologue {
    ^bb0(%term: f32):
      vt.yield %term : f32
    } epilogue {
    ^bb0(%sum: f32):
      vt.yield %sum : f32
    }
    vt.region_yield
  }
  return
}

// -----
!m = tensor<8x8xf32>
func.func @a_parallel_region_may_not(%x: !m) {
  vt.region parallel [8] tile [4] {
    // expected-error @+1 {{sums along a loop that a parallel region cuts}}
    %y = vt.group sum_chains [8] over [8] {vt.along = array<i64: 1>} terms(%x[0, 1] : !m) results([0] : tensor<8xf32>) prologue {
    ^bb0(%term: f32):
      vt.yield %term : f32
    } epilogue {
    ^bb0(%sum: f32):
      vt.yield %sum : f32
    }
    vt.region_yield
  }
  return
}

// -----
!m = tensor<8x8xf32>
func.func @a_group_lacks_a_cut_loop(%x: !m) {
  vt.region parallel [8] tile [4] {
    // expected-error @+1 {{has no loop that follows loop 0}}
    %y = vt.group map [8, 8] over [] {vt.along = array<i64: -1>} inputs(%x[0, 1] : !m) results([0, 1] : !m) epilogue {
    ^bb0(%one: f32):
      vt.yield %one : f32
    }
    vt.region_yield
  }
  return
}

// -----
!m = tensor<8x8xf32>
func.func @a_transposed_read_leaves_the_tile(%x: !m) {
  vt.region parallel [8] tile [4] {
    %y = vt.group map [8, 8] over [] {vt.along = array<i64: 0>} inputs(%x[0, 1] : !m) results([0, 1] : !m) epilogue {
    ^bb0(%one: f32):
      vt.yield %one : f32
    }
    // expected-error @+1 {{beyond the current tile}}
    %z = vt.group map [8, 8] over [] {vt.along = array<i64: 0>} inputs(%y[1, 0] : !m) results([0, 1] : !m) epilogue {
    ^bb0(%one: f32):
      vt.yield %one : f32
    }
    vt.region_yield
  }
  return
}

// -----
!m = tensor<8x8xf32>
func.func @the_tile_is_too_large(%x: !m) {
  // expected-error @+1 {{needs a tile that lies inside}}
  vt.region parallel [8] tile [9] {
    %y = vt.group map [8, 8] over [] {vt.along = array<i64: 0>} inputs(%x[0, 1] : !m) results([0, 1] : !m) epilogue {
    ^bb0(%one: f32):
      vt.yield %one : f32
    }
    vt.region_yield
  }
  return
}

// -----
!m = tensor<8x8xf32>
func.func @the_band_has_no_loop(%x: !m) {
  // expected-error @+1 {{has a band that is not between}}
  vt.region parallel [8] tile [4] band <rows = 0, columns = 1, lowest = 0, highest = 0> {
    %y = vt.group map [8, 8] over [] {vt.along = array<i64: 0>} inputs(%x[0, 1] : !m) results([0, 1] : !m) epilogue {
    ^bb0(%one: f32):
      vt.yield %one : f32
    }
    vt.region_yield
  }
  return
}
