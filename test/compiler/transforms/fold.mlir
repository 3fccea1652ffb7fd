// RUN: voltaic-opt %s --vt-fold --vt-dce | FileCheck %s

// CHECK-LABEL: func @a_splat_of_any_size_folds
// CHECK-NEXT:    %[[SIX:.+]] = vt.constant dense<6.000000e+00> : tensor<4096x4096xf32>
// CHECK-NEXT:    return %[[SIX]]
func.func @a_splat_of_any_size_folds() -> tensor<4096x4096xf32> {
  %two = vt.constant dense<2.0> : tensor<4096x4096xf32>
  %three = vt.constant dense<3.0> : tensor<4096x4096xf32>
  %six = vt.mul %two, %three : tensor<4096x4096xf32>
  return %six : tensor<4096x4096xf32>
}

// Each 1 is lost beside 2^24; an exact sum would keep both.
// CHECK-LABEL: func @a_sum_folds_in_the_order_of_the_contract
// CHECK-NEXT:    vt.constant dense<0x4B800000> : tensor<f32>
func.func @a_sum_folds_in_the_order_of_the_contract() -> tensor<f32> {
  %terms = vt.constant dense<[16777216.0, 1.0, 1.0]> : tensor<3xf32>
  %sum = vt.reduce sum_chains %terms [0] : tensor<3xf32> to tensor<f32>
  return %sum : tensor<f32>
}

// libm would give a subnormal.
// CHECK-LABEL: func @exp_folds_by_our_own_definition
// CHECK-NEXT:    vt.constant dense<[1.000000e+00, 0.000000e+00]>
func.func @exp_folds_by_our_own_definition() -> tensor<2xf32> {
  %x = vt.constant dense<[0.0, -90.0]> : tensor<2xf32>
  %y = vt.exp %x : tensor<2xf32>
  return %y : tensor<2xf32>
}

// CHECK-LABEL: func @a_broadcast_is_not_written_out
// CHECK:         vt.broadcast
func.func @a_broadcast_is_not_written_out() -> tensor<9x2xf32> {
  %row = vt.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %rows = vt.broadcast %row [1] : tensor<2xf32> to tensor<9x2xf32>
  return %rows : tensor<9x2xf32>
}
