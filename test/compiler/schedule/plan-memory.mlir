// RUN: voltaic-opt %s --vt-fuse --vt-schedule --vt-plan-memory | FileCheck %s
!m = tensor<16x16xf32>

// CHECK: vt.arena_bytes = 2048
// CHECK: vt.state weight "a" {{.*}}vt.offset = 0
// CHECK: vt.state weight "b" {{.*}}vt.offset = 1024
vt.state weight "a" : !m
vt.state weight "b" : !m

// CHECK-LABEL: func @a_dead_tensor_gives_up_its_place
// CHECK: #vt.placement<[0]>
// CHECK: #vt.placement<[1024]>
// CHECK: #vt.placement<[0]>
// CHECK: #vt.placement<[-1]>
func.func @a_dead_tensor_gives_up_its_place(%x: !m {vt.port = #vt.port<input>})
    -> (!m {vt.port = #vt.port<prediction>}) {
  %a = vt.contract %x [0, 2], %x [2, 1] : !m, !m to !m
  %b = vt.contract %a [0, 2], %x [2, 1] : !m, !m to !m
  %c = vt.contract %b [0, 2], %x [2, 1] : !m, !m to !m
  %d = vt.contract %c [0, 2], %x [2, 1] : !m, !m to !m
  return %d : !m
}

// Other tiles still read the elements that one tile would overwrite.
// CHECK-LABEL: func @state_that_its_update_multiplies_is_copied
// CHECK: vt.group contract {{.*}}#vt.placement<[0]>
// CHECK: vt.group map {{.*}}#vt.placement<[-1]>
func.func @state_that_its_update_multiplies_is_copied(%a: !m {vt.state = "a"})
    -> (!m {vt.state = "a"}) {
  %square = vt.contract %a [0, 2], %a [2, 1] : !m, !m to !m
  return %square : !m
}

// The body's temporary lies in the scan's workspace, and is counted from the start of that.
// CHECK-LABEL: func @a_scan_has_a_workspace
// CHECK: vt.group map {{.*}}#vt.placement<[0]>
// CHECK: vt.scan {{.*}}vt.arena_bytes = 1024 {{.*}}#vt.placement<[-1], workspace 1024>
// CHECK: vt.group contract {{.*}}#vt.placement<[0]>
func.func @a_scan_has_a_workspace(%x: !m) -> !m {
  %last = vt.scan 3 from(%x) over() with() : (!m) -> !m {
  ^bb0(%carried: !m):
    %square = vt.contract %carried [0, 2], %carried [2, 1] : !m, !m to !m
    %fourth = vt.contract %square [0, 2], %square [2, 1] : !m, !m to !m
    vt.next %fourth : !m
  }
  return %last : !m
}
