// RUN: voltaic-opt %s --vt-fuse --vt-schedule --vt-plan-memory | FileCheck %s
!m = tensor<16x16xf32>

// CHECK: vt.arena_bytes = 2048
// CHECK: vt.state weight "a" {{.*}}vt.offset = 0
// CHECK: vt.state weight "b" {{.*}}vt.offset = 1024
vt.state weight "a" : !m
vt.state weight "b" : !m

// CHECK-LABEL: func @a_dead_tensor_gives_up_its_place
// CHECK: vt.offsets = array<i64: 0>
// CHECK: vt.offsets = array<i64: 1024>
// CHECK: vt.offsets = array<i64: 0>
// CHECK: vt.offsets = array<i64: -1>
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
// CHECK: vt.group contract {{.*}}vt.offsets = array<i64: 0>
// CHECK: vt.group map {{.*}}vt.offsets = array<i64: -1>
func.func @state_that_its_update_multiplies_is_copied(%a: !m {vt.state = "a"})
    -> (!m {vt.state = "a"}) {
  %square = vt.contract %a [0, 2], %a [2, 1] : !m, !m to !m
  return %square : !m
}
