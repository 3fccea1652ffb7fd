// RUN: voltaic-opt %s --vt-simplify | FileCheck %s
!v = tensor<3xf32>

// Folding gives the 1, the identity removes the product, and then the two exps are duplicates.
// CHECK-LABEL: func @each_rule_enables_the_next
// CHECK-NEXT:    %[[EXP:.+]] = vt.exp %arg0
// CHECK-NEXT:    return %[[EXP]], %[[EXP]]
func.func @each_rule_enables_the_next(%x: !v) -> (!v, !v) {
  %half = vt.constant dense<0.5> : !v
  %one = vt.add %half, %half : !v
  %same = vt.mul %x, %one : !v
  %a = vt.exp %x : !v
  %b = vt.exp %same : !v
  return %a, %b : !v, !v
}
