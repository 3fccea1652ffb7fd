// RUN: voltaic-opt %s --vt-dce | FileCheck %s
!v = tensor<3xf32>

// CHECK-LABEL: func @a_chain_of_unused_ops_goes
// CHECK-NEXT:    vt.exp
// CHECK-NEXT:    vt.exp
// CHECK-NEXT:    return
func.func @a_chain_of_unused_ops_goes(%x: !v) -> (!v, !v) {
  %a = vt.exp %x : !v
  %b = vt.exp %x : !v
  %unused = vt.tanh %x : !v
  %also_unused = vt.neg %unused : !v
  return %a, %b : !v, !v
}

// CHECK-LABEL: func @a_scan_stops_carrying_an_unused_value
// CHECK-NEXT:    vt.scan 4 from(%arg0) over
// CHECK-NOT:     vt.tanh
func.func @a_scan_stops_carrying_an_unused_value(%x: !v, %y: !v) -> !v {
  %last:2 = vt.scan 4 from(%x, %y) over() with() : (!v, !v) -> (!v, !v) {
  ^bb0(%used: !v, %unused: !v):
    %a = vt.exp %used : !v
    %b = vt.tanh %unused : !v
    vt.next %a, %b : !v, !v
  }
  return %last#0 : !v
}
