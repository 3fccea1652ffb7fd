// RUN: voltaic-opt %s --vt-chunk="rows=256 cases=2" | FileCheck %s
!x = tensor<1024x3xf32>
!sum = tensor<3xf32>
!cases = tensor<6x5xf32>
#vmap = #vt.mapped_axis<6 at "net.vt":3:9>

// CHECK-LABEL: func @a_sum_over_the_batch_is_carried_between_micro_batches
// CHECK:         %[[SCAN:.+]]:2 = vt.scan 4
// CHECK:           %[[CHUNK:.+]] = vt.abs {{.*}} : tensor<256x3xf32>
// CHECK:           vt.reduce sum_chains %[[CHUNK]] [0] part
// CHECK-SAME:        #vt.part<terms = 256, grain = 256, one_chain = true>
// CHECK:         return %[[SCAN]]#1
func.func @a_sum_over_the_batch_is_carried_between_micro_batches(
    %x: !x {vt.port = #vt.port<input>}, %live: tensor<i32>) -> !sum {
  %y = vt.abs %x : !x
  %sum = vt.reduce sum_chains %y [0] live %live : !x to !sum
  return %sum : !sum
}

// CHECK-LABEL: func @rows_that_interact_stay_whole
// CHECK-NEXT:    vt.abs %arg0 : tensor<1024x3xf32>
// CHECK-NEXT:    return
func.func @rows_that_interact_stay_whole(%x: !x {vt.port = #vt.port<input>}) -> !x
    attributes {vt.interaction = #vt.cause<"sums over the rows" at "net.vt":2:5>} {
  %y = vt.abs %x : !x
  return %y : !x
}

// CHECK-LABEL: func @a_vmap_is_chunked_up_to_the_op_that_mixes_its_cases
// CHECK:         vt.scan 3
// CHECK:           vt.abs {{.*}} : tensor<2x5xf32>
// CHECK:           vt.next
// CHECK:         vt.reduce max {{.*}} : tensor<6x5xf32> to tensor<5xf32>
func.func @a_vmap_is_chunked_up_to_the_op_that_mixes_its_cases(%x: !cases) -> tensor<5xf32> {
  %y = vt.abs %x {vt.vmap = [#vmap]} : !cases
  %max = vt.reduce max %y [0] : !cases to tensor<5xf32>
  return %max : tensor<5xf32>
}
