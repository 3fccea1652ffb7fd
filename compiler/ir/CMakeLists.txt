set(generated ${PROJECT_BINARY_DIR}/generated/vt)
set(outputs)
# Generates NAME.h.inc and NAME.cpp.inc with TableGen's generators for `kind`.
function(generate name source kind)
  set(files ${generated}/${name}.h.inc ${generated}/${name}.cpp.inc)
  set(actions -gen-${kind}-decls -gen-${kind}-defs)
  foreach(file action IN ZIP_LISTS files actions)
    add_custom_command(
      OUTPUT ${file}
      COMMAND ${CMAKE_COMMAND} -E make_directory ${generated}
      COMMAND ${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen ${action} ${CMAKE_CURRENT_SOURCE_DIR}/${source}
              -I ${LLVM_INCLUDE_DIR} -I ${PROJECT_SOURCE_DIR} --write-if-changed -o ${file}
      DEPENDS Dialect.td ${source})
  endforeach()
  set(outputs ${outputs} ${files} PARENT_SCOPE)
endfunction()

generate(Dialect Dialect.td dialect)
generate(Enums Ops.td enum)
generate(Interfaces Ops.td op-interface)
generate(Ops Ops.td op)
generate(Attributes Attributes.td attrdef)
generate(PlanEnums PlanOps.td enum)
generate(PlanOps PlanOps.td op)
add_custom_target(voltaic_ir_generated DEPENDS ${outputs})

voltaic_compiler_library(voltaic_ir voltaic_abi)
add_dependencies(voltaic_ir voltaic_ir_generated)
