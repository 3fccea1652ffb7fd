// RUN: voltaic-opt %s --vt-fuse --vt-rematerialize | FileCheck %s
!m = tensor<16x16xf32>

// %a is live but unused while %b and %c are computed, so its kernel runs again just before %e.
// CHECK-LABEL: func @an_idle_tensor_is_computed_again
// CHECK-NOT:     vt.rematerialized
// CHECK-COUNT-4: vt.group contract [16, 16] over [16]{{ *$}}
// CHECK:         %[[AGAIN:.+]] = vt.group contract {{.*}} {vt.rematerialized}
// CHECK-NEXT:      terms(%arg0[0, 2] : {{.*}}, %arg0[2, 1]
// CHECK:         vt.group contract [16, 16] over [16]{{ *$}}
// CHECK-NEXT:      terms({{.*}}, %[[AGAIN]][2, 1]
// CHECK-NOT:     vt.group
func.func @an_idle_tensor_is_computed_again(%x: !m) -> !m attributes {vt.kept_percent = 70} {
  %a = vt.contract %x [0, 2], %x [2, 1] : !m, !m to !m
  %b = vt.contract %a [0, 2], %x [2, 1] : !m, !m to !m
  %c = vt.contract %b [0, 2], %x [2, 1] : !m, !m to !m
  %d = vt.contract %c [0, 2], %x [2, 1] : !m, !m to !m
  %e = vt.contract %d [0, 2], %a [2, 1] : !m, !m to !m
  return %e : !m
}

// CHECK-LABEL: func @nothing_is_repeated_without_a_budget
// CHECK-NOT:     vt.rematerialized
func.func @nothing_is_repeated_without_a_budget(%x: !m) -> !m {
  %a = vt.contract %x [0, 2], %x [2, 1] : !m, !m to !m
  %b = vt.contract %a [0, 2], %x [2, 1] : !m, !m to !m
  %c = vt.contract %b [0, 2], %x [2, 1] : !m, !m to !m
  %d = vt.contract %c [0, 2], %x [2, 1] : !m, !m to !m
  %e = vt.contract %d [0, 2], %a [2, 1] : !m, !m to !m
  return %e : !m
}
