// RUN: voltaic-opt %s --vt-cse | FileCheck %s
!m = tensor<3x3xf32>
!v = tensor<3xf32>

// CHECK-LABEL: func @duplicates_merge_but_other_orders_of_summation_do_not
// CHECK-NEXT:    %[[EXP:.+]] = vt.exp %arg0
// CHECK-NEXT:    vt.tanh
// CHECK-NEXT:    vt.neg
// CHECK-NEXT:    vt.reduce sum_lanes %[[EXP]]
// CHECK-NEXT:    vt.reduce sum_chains %[[EXP]]
func.func @duplicates_merge_but_other_orders_of_summation_do_not(%x: !m) -> (!v, !v) {
  %a = vt.exp %x : !m
  %b = vt.exp %x : !m
  %unused = vt.tanh %x : !m
  %also_unused = vt.neg %unused : !m
  %lanes = vt.reduce sum_lanes %a [1] : !m to !v
  %chains = vt.reduce sum_chains %b [1] : !m to !v
  return %lanes, %chains : !v, !v
}
