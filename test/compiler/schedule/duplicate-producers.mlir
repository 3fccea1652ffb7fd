// RUN: voltaic-opt %s --vt-duplicate-producers --vt-fuse | FileCheck %s

!x = tensor<64x64xf32>
!row = tensor<64xf32>

// The centred input has two readers, and is never stored.
// CHECK-LABEL: @centred
// CHECK-NOT: vt.group map
// CHECK: vt.group sum_lanes
// CHECK: arith.subf
// CHECK: vt.group map
// CHECK: arith.subf
// CHECK-NOT: vt.group
// CHECK: return
func.func @centred(%x: !x {vt.port = #vt.port<input>}, %mean: !row {vt.port = #vt.port<input>})
    -> (!x {vt.port = #vt.port<prediction>}) {
  %means = vt.broadcast %mean [0] : !row to !x
  %centred = vt.sub %x, %means : !x
  %total = vt.reduce sum_lanes %centred [1] : !x to !row
  %totals = vt.broadcast %total [0] : !row to !x
  %y = vt.mul %centred, %totals : !x
  return %y : !x
}

// A quotient is expensive, and a factor has to be in memory.
// CHECK-LABEL: @kept
// CHECK-COUNT-1: arith.divf
// CHECK-NOT: arith.divf
// CHECK: arith.negf
// CHECK-NOT: arith.{{divf|negf}}
func.func @kept(%x: !x {vt.port = #vt.port<input>}) -> (!x {vt.port = #vt.port<prediction>}) {
  %quotient = vt.div %x, %x : !x
  %factor = vt.neg %quotient : !x
  %product = vt.contract %factor [0, 2], %x [2, 1] : !x, !x to !x
  %sum = vt.add %product, %factor : !x
  %y = vt.mul %sum, %quotient : !x
  return %y : !x
}
