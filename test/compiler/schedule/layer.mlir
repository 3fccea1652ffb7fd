// One step of gradient descent on a layer, through each planning pass in turn.
// RUN: voltaic-opt %s --vt-fuse -o fused.mlir
// RUN: voltaic-opt fused.mlir --vt-choose-layouts -o laid-out.mlir
// RUN: voltaic-opt laid-out.mlir --vt-schedule -o scheduled.mlir
// RUN: voltaic-opt scheduled.mlir --vt-plan-memory -o planned.mlir
// RUN: FileCheck %s --check-prefix FUSED < fused.mlir
// RUN: FileCheck %s --check-prefix LAYOUT < laid-out.mlir
// RUN: FileCheck %s --check-prefix ORDER < scheduled.mlir
// RUN: voltaic-opt planned.mlir --vt-emit-kernels \
// RUN:   | FileCheck %s --check-prefix KERNELS --implicit-check-not vt.group
// RUN: not voltaic-opt fused.mlir --vt-emit-kernels 2>&1 | FileCheck %s --check-prefix EARLY

// The activation and the update are epilogues, so neither product reaches memory.
// FUSED:      vt.group contract [64, 48] over [32]
// FUSED:        math.absf
// FUSED:      vt.group contract [48, 32] over [64]
// FUSED:        arith.subf
// FUSED:      vt.group contract [64, 32] over [48]
// FUSED-NOT:  vt.group

// LAYOUT:     vt.state weight "w" : tensor<48x32xf32, #vt.panels<axis {{[01]}}, width 16>>
// LAYOUT:     vt.group contract [64, 48] over [32] vector

// The update waits for the weight's last reader, and so needs no copy.
// ORDER:      vt.group contract [64, 32] over [48]
// ORDER:      %[[NEXT:.+]] = vt.group contract [48, 32] over [64]
// ORDER:      return %[[NEXT]],

// KERNELS:    llvm.func hidden @"x86-64-v3.entry0"
// KERNELS:    llvm.func internal @contract_64x48x32.0
// KERNELS:      scf.for
// KERNELS-COUNT-48: math.fma {{.*}} : vector<8xf32>

// EARLY: must first go through `vt-plan-memory`
!x = tensor<64x32xf32>
!w = tensor<48x32xf32>
!y = tensor<64x48xf32>
vt.state weight "w" : !w
func.func @train(%w: !w {vt.state = "w"}, %x: !x {vt.port = #vt.port<input>})
    -> (!w {vt.state = "w"}, !x {vt.port = #vt.port<prediction>}) {
  %y = vt.contract %x [0, 2], %w [1, 2] : !x, !w to !y
  %dy = vt.abs %y : !y
  %dw = vt.contract %dy [2, 0], %x [2, 1] : !y, !x to !w
  %next = vt.sub %w, %dw : !w
  %dx = vt.contract %dy [0, 2], %w [2, 1] : !y, !w to !x
  return %next, %dx : !w, !x
}
