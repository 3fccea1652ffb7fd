// RUN: voltaic-opt %s --vt-sink-masks --vt-fuse --vt-schedule --vt-lift-scans | FileCheck %s
!m = tensor<32x32xf32>
!ms = tensor<5x32x32xf32>

// CHECK-LABEL: func @iterations_become_a_loop_of_each_group
// CHECK-NEXT:    vt.region parallel [5] tile [1]
// CHECK-NEXT:      vt.group contract [5, 32, 32] over [32] {vt.along = array<i64: 0>}
// CHECK-NEXT:        terms(%arg0[0, 1, 3] : tensor<5x32x32xf32>, %arg1[3, 2] : tensor<32x32xf32>)
func.func @iterations_become_a_loop_of_each_group(%xs: !ms, %w: !m) -> !ms {
  %ys = vt.scan 5 from() over(%xs) with(%w) : (!ms, !m) -> !ms {
  ^bb0(%x: !m, %weight: !m):
    %y = vt.contract %x [0, 2], %weight [2, 1] : !m, !m to !m
    vt.next %y : !m
  }
  return %ys : !ms
}

// CHECK-LABEL: func @a_mask_is_computed_where_it_is_read
// CHECK-NEXT:    vt.region parallel [5] tile [1]
// CHECK-DAG:       vt.index 1
// CHECK-DAG:       vt.index 2
// CHECK:           arith.select
func.func @a_mask_is_computed_where_it_is_read(%xs: !ms) -> !ms {
  %rows = vt.iota axis 0 : tensor<32x32xi32>
  %columns = vt.iota axis 1 : tensor<32x32xi32>
  %mask = vt.le %columns, %rows : tensor<32x32xi32>
  %ys = vt.scan 5 from() over(%xs) with(%mask) : (!ms, tensor<32x32xi1>) -> !ms {
  ^bb0(%x: !m, %visible: tensor<32x32xi1>):
    %negated = vt.neg %x : !m
    %y = vt.select %visible, %x, %negated : !m
    vt.next %y : !m
  }
  return %ys : !ms
}

// CHECK-LABEL: func @a_carry_keeps_the_scan
// CHECK-NOT:     vt.region
// CHECK:         vt.scan 5
func.func @a_carry_keeps_the_scan(%x: !m, %xs: !ms) -> !m {
  %last = vt.scan 5 from(%x) over(%xs) with() : (!m, !ms) -> !m {
  ^bb0(%total: !m, %item: !m):
    %next = vt.add %total, %item : !m
    vt.next %next : !m
  }
  return %last : !m
}
