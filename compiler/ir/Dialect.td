// The `vt` dialect, and the type constraints that its ops share.
#ifndef VOLTAIC_DIALECT_TD
#define VOLTAIC_DIALECT_TD

include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Vt_Dialect : Dialect {
  let name = "vt";
  let cppNamespace = "::voltaic::vt";
  let summary = "Pure tensor graphs with static shapes and a fixed order for every sum";
  let description = [{
    A module declares its persistent tensors with `vt.state`, and holds one single-block
    `func.func` for each entry point, which its `vt.entry` identifies. Every argument and result of
    such a function has either `vt.state = "<name>"` (the tensor's value before or after the call)
    or a `vt.port`. Attributes.h lists every `vt.*` attribute.

    Left out on purpose: implicit broadcasting, dynamic shapes, branches, and any op that
    knows about layers or optimizers.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::func::FuncDialect"];
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let useDefaultAttributePrinterParser = 1;
  let extraClassDeclaration = [{
    void registerAttributes();
    void registerPlanOps();
  }];
}

class Vt_Op<string mnemonic, list<Trait> traits = []> : Op<Vt_Dialect, mnemonic, traits>;

def Vt_Tensor : StaticShapeTensorOf<[F32, I32, I1]>;
def Vt_FloatTensor : StaticShapeTensorOf<[F32]>;
def Vt_IntTensor : StaticShapeTensorOf<[I32]>;
def Vt_BoolTensor : StaticShapeTensorOf<[I1]>;
def Vt_NumberTensor : StaticShapeTensorOf<[F32, I32]>;
def Vt_BitsTensor : StaticShapeTensorOf<[I32, I1]>;
def Vt_Count : 0DTensorOf<[I32]>,
               BuildableType<"::mlir::RankedTensorType::get({}, $_builder.getI32Type())">;

// An enum whose cases are each given as a C++ name and a keyword for the IR.
class Vt_Enum<string name, string summary, list<list<string>> cases>
    : I32EnumAttr<name, summary,
                  !foreach(i, !range(cases), I32EnumAttrCase<cases[i][0], i, cases[i][1]>)> {
  let cppNamespace = "::voltaic::vt";
}

#endif
