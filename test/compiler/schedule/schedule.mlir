// RUN: voltaic-opt %s --vt-fuse --vt-schedule | FileCheck %s
!m = tensor<8x8xf32>

// CHECK-LABEL: func @an_update_waits_for_the_readers_of_its_state
// CHECK-NEXT:    %[[PRODUCT:.+]] = vt.group contract
// CHECK:         %[[NEXT:.+]] = vt.group map
// CHECK:           arith.negf
// CHECK-NOT:     vt.group
// CHECK:         return %[[NEXT]], %[[PRODUCT]]
func.func @an_update_waits_for_the_readers_of_its_state(%w: !m {vt.state = "w"}, %x: !m)
    -> (!m {vt.state = "w"}, !m) {
  %next = vt.neg %w : !m
  %y = vt.contract %x [0, 2], %w [2, 1] : !m, !m to !m
  return %next, %y : !m, !m
}

// CHECK-LABEL: func @a_reader_of_both_values_forces_a_copy
// CHECK-NEXT:    %[[NEXT:.+]] = vt.group map
// CHECK:         vt.group contract
// CHECK:         %[[COPY:.+]] = vt.group map
// CHECK-NEXT:      inputs(%[[NEXT]]
// CHECK:         return %[[COPY]],
func.func @a_reader_of_both_values_forces_a_copy(%w: !m {vt.state = "w"})
    -> (!m {vt.state = "w"}, !m) {
  %next = vt.neg %w : !m
  %y = vt.contract %next [0, 2], %w [2, 1] : !m, !m to !m
  return %next, %y : !m, !m
}
