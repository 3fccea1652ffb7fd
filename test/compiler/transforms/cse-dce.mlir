// RUN: voltaic-opt %s --vt-cse | FileCheck %s --check-prefix CSE
// RUN: voltaic-opt %s --vt-dce | FileCheck %s --check-prefix DCE
!m = tensor<3x3xf32>
!v = tensor<3xf32>

// CSE-LABEL: func @twins_merge_but_other_orders_of_summation_do_not
// CSE-NEXT:    %[[EXP:.+]] = vt.exp %arg0
// CSE-NEXT:    vt.tanh
// CSE-NEXT:    vt.neg
// CSE-NEXT:    vt.reduce sum_lanes %[[EXP]]
// CSE-NEXT:    vt.reduce sum_chains %[[EXP]]

// DCE:         vt.exp
// DCE-NEXT:    vt.exp
// DCE-NEXT:    vt.reduce
func.func @twins_merge_but_other_orders_of_summation_do_not(%x: !m) -> (!v, !v) {
  %a = vt.exp %x : !m
  %b = vt.exp %x : !m
  %unused = vt.tanh %x : !m
  %also_unused = vt.neg %unused : !m
  %lanes = vt.reduce sum_lanes %a [1] : !m to !v
  %chains = vt.reduce sum_chains %b [1] : !m to !v
  return %lanes, %chains : !v, !v
}
