set(generated ${PROJECT_BINARY_DIR}/generated/vt)
set(outputs)
function(generate output source action)
  add_custom_command(
    OUTPUT ${generated}/${output}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen ${action} ${CMAKE_CURRENT_SOURCE_DIR}/${source}
            -I ${LLVM_INCLUDE_DIR} -I ${PROJECT_SOURCE_DIR} --write-if-changed
            -o ${generated}/${output}
    DEPENDS Dialect.td ${source})
  set(outputs ${outputs} ${generated}/${output} PARENT_SCOPE)
endfunction()

generate(Dialect.h.inc Dialect.td -gen-dialect-decls)
generate(Dialect.cpp.inc Dialect.td -gen-dialect-defs)
generate(Enums.h.inc Ops.td -gen-enum-decls)
generate(Enums.cpp.inc Ops.td -gen-enum-defs)
generate(Interfaces.h.inc Ops.td -gen-op-interface-decls)
generate(Interfaces.cpp.inc Ops.td -gen-op-interface-defs)
generate(Ops.h.inc Ops.td -gen-op-decls)
generate(Ops.cpp.inc Ops.td -gen-op-defs)
generate(Attributes.h.inc Attributes.td -gen-attrdef-decls)
generate(Attributes.cpp.inc Attributes.td -gen-attrdef-defs)
generate(PlanEnums.h.inc PlanOps.td -gen-enum-decls)
generate(PlanEnums.cpp.inc PlanOps.td -gen-enum-defs)
generate(PlanOps.h.inc PlanOps.td -gen-op-decls)
generate(PlanOps.cpp.inc PlanOps.td -gen-op-defs)
add_custom_target(voltaic_ir_generated DEPENDS ${outputs})

voltaic_compiler_library(voltaic_ir voltaic_abi)
add_dependencies(voltaic_ir voltaic_ir_generated)
