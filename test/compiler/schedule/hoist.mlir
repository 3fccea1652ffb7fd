// RUN: voltaic-opt %s --vt-fuse --vt-hoist | FileCheck %s
!m = tensor<8x8xf32>

// CHECK-LABEL: func @work_on_a_capture_leaves_the_scan
// CHECK:         %[[ROOT:.+]] = vt.group map [8, 8]
// CHECK-NEXT:      inputs(%arg1[0, 1]
// CHECK:           math.sqrt
// CHECK:         vt.scan 5 from(%arg0) over() with(%[[ROOT]])
// CHECK-NOT:       math.sqrt
// CHECK:           vt.group contract
// CHECK:           vt.next
func.func @work_on_a_capture_leaves_the_scan(%x: !m, %w: !m) -> !m {
  %last = vt.scan 5 from(%x) over() with(%w) : (!m, !m) -> !m {
  ^bb0(%carried: !m, %weight: !m):
    %root = vt.sqrt %weight : !m
    %next = vt.contract %carried [0, 2], %root [2, 1] : !m, !m to !m
    vt.next %next : !m
  }
  return %last : !m
}

// CHECK-LABEL: func @work_on_an_item_stays
// CHECK-NEXT:    vt.scan 5
// CHECK:           math.sqrt
// CHECK:           vt.next
func.func @work_on_an_item_stays(%x: !m, %ws: tensor<5x8x8xf32>) -> !m {
  %last = vt.scan 5 from(%x) over(%ws) with() : (!m, tensor<5x8x8xf32>) -> !m {
  ^bb0(%carried: !m, %weight: !m):
    %root = vt.sqrt %weight : !m
    %next = vt.contract %carried [0, 2], %root [2, 1] : !m, !m to !m
    vt.next %next : !m
  }
  return %last : !m
}
