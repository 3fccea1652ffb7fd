set(manifest ${CMAKE_CURRENT_BINARY_DIR}/LinearArtifact.bin)
set(schema ${PROJECT_SOURCE_DIR}/runtime/abi/manifest.fbs)
add_custom_command(
  OUTPUT ${manifest}
  COMMAND ${FLATC} --binary ${schema} ${CMAKE_CURRENT_SOURCE_DIR}/LinearArtifact.json
  DEPENDS ${schema} LinearArtifact.json)
add_custom_target(runtime_test_manifest DEPENDS ${manifest})
set_source_files_properties(LinearArtifact.c PROPERTIES OBJECT_DEPENDS ${manifest})

voltaic_test(runtime_test
  SOURCES */*Test.cpp backends/*/*Test.cpp
  LIBRARIES voltaic_runtime png z)
target_compile_definitions(runtime_test PRIVATE ARTIFACT_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
target_compile_options(runtime_test PRIVATE -O0)

voltaic_test(download_test SOURCES data/download/*.cpp LIBRARIES voltaic_runtime)
target_compile_definitions(download_test PRIVATE ARTIFACT_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
target_compile_options(download_test PRIVATE -O0)

# The runtime's own declarations of the driver are checked wherever NVIDIA's header is at hand.
find_path(CUDA_HEADER_FOLDER cudaTypedefs.h HINTS ENV CUDA_HOME /usr/local/cuda
  PATH_SUFFIXES include)
if(CUDA_HEADER_FOLDER)
  file(STRINGS ${CUDA_HEADER_FOLDER}/cuda.h is_recent REGEX "define CUDA_VERSION 1[2-9]")
endif()
if(is_recent)
  add_library(runtime_test_driver OBJECT backends/cuda/DriverDeclarations.cpp)
  target_include_directories(runtime_test_driver SYSTEM PRIVATE ${CUDA_HEADER_FOLDER})
  add_dependencies(runtime_test runtime_test_driver)
endif()

# test_artifact(<name> [<definition>...]) builds <name>.so from the hand-written artifact.
function(test_artifact name)
  add_library(runtime_test_${name} MODULE LinearArtifact.c)
  set_target_properties(runtime_test_${name} PROPERTIES PREFIX "" OUTPUT_NAME ${name})
  target_compile_definitions(runtime_test_${name} PRIVATE MANIFEST="${manifest}" ${ARGN})
  add_dependencies(runtime_test_${name} runtime_test_manifest)
  add_dependencies(runtime_test runtime_test_${name})
endfunction()

test_artifact(linear)
test_artifact(other_abi ABI_VERSION=99)
test_artifact(other_numerics NUMERICS_VERSION=99)
test_artifact(foreign voltaic_query=something_else)
