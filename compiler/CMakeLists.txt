find_package(MLIR REQUIRED CONFIG)
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "Voltaic needs LLVM 22, not ${LLVM_PACKAGE_VERSION}. Run tools/setup.")
endif()
set(VOLTAIC_LLVM_BIN ${LLVM_TOOLS_BINARY_DIR} CACHE INTERNAL "")

add_library(voltaic_mlir INTERFACE)
target_include_directories(voltaic_mlir SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
target_link_libraries(voltaic_mlir INTERFACE MLIR LLVM fmt::fmt voltaic_abi)
# conda-forge's LLVM comes with a libstdc++, and needs it where the system's is older.
if(EXISTS ${LLVM_LIBRARY_DIR}/libstdc++.so.6)
  target_link_libraries(voltaic_mlir INTERFACE ${LLVM_LIBRARY_DIR}/libstdc++.so.6)
endif()

# Parsing MLIR's core headers once saves about four seconds a file.
add_library(voltaic_precompiled OBJECT Precompiled.cpp)
target_link_libraries(voltaic_precompiled PRIVATE voltaic_mlir)
target_precompile_headers(voltaic_precompiled PRIVATE
  <mlir/Dialect/Arith/IR/Arith.h> <mlir/Dialect/Func/IR/FuncOps.h> <mlir/IR/Builders.h>
  <mlir/IR/BuiltinOps.h> <mlir/IR/PatternMatch.h> <mlir/Pass/Pass.h> <mlir/Pass/PassManager.h>
  <fmt/format.h> <schema/manifest_generated.h>)

function(voltaic_uses_mlir target)
  target_link_libraries(${target} PUBLIC voltaic_mlir)
  target_precompile_headers(${target} REUSE_FROM voltaic_precompiled)
endfunction()

# As `voltaic_library`, for a folder that uses MLIR.
function(voltaic_compiler_library name)
  voltaic_library(${name} ${ARGN})
  voltaic_uses_mlir(${name})
endfunction()

# Generates FOLDER/Passes.h.inc from the folder's Passes.td. In transforms/, for example, it declares
# a `create` function for each pass, and `registerTransformsPasses`.
function(voltaic_passes target)
  cmake_path(RELATIVE_PATH CMAKE_CURRENT_SOURCE_DIR BASE_DIRECTORY ${PROJECT_SOURCE_DIR}
             OUTPUT_VARIABLE folder)
  string(REGEX MATCH "([^/])([^/]*)$" name ${folder})
  string(TOUPPER ${CMAKE_MATCH_1} initial)
  set(output ${PROJECT_BINARY_DIR}/generated/${folder}/Passes.h.inc)
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/generated/${folder})
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${LLVM_TOOLS_BINARY_DIR}/mlir-tblgen -gen-pass-decls -name ${initial}${CMAKE_MATCH_2}
            ${CMAKE_CURRENT_SOURCE_DIR}/Passes.td -I ${LLVM_INCLUDE_DIR} -I ${PROJECT_SOURCE_DIR}
            --write-if-changed -o ${output}
    DEPENDS Passes.td ${PROJECT_SOURCE_DIR}/compiler/ir/PerGraphPass.td)
  add_custom_target(${target}_passes DEPENDS ${output})
  add_dependencies(${target} ${target}_passes)
endfunction()

foreach(folder ir math reference analysis transforms autograd step schedule tiling sparse target/cpu
               target/cuda pipeline known_answers frontend export explain driver)
  add_subdirectory(${folder})
endforeach()
