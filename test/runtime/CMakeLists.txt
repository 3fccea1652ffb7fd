set(manifest ${CMAKE_CURRENT_BINARY_DIR}/LinearArtifact.bin)
set(schema ${PROJECT_SOURCE_DIR}/runtime/abi/manifest.fbs)
add_custom_command(
  OUTPUT ${manifest}
  COMMAND ${FLATC} --binary ${schema} ${CMAKE_CURRENT_SOURCE_DIR}/LinearArtifact.json
  DEPENDS ${schema} LinearArtifact.json)
add_custom_target(runtime_test_manifest DEPENDS ${manifest})
set_source_files_properties(LinearArtifact.c PROPERTIES OBJECT_DEPENDS ${manifest})

voltaic_test(runtime_test
  SOURCES ArrayTest.cpp CoreTest.cpp DataTest.cpp SequenceTest.cpp SettingsTest.cpp TableTest.cpp
          TrainTest.cpp WeightsTest.cpp
  LIBRARIES voltaic_runtime png z)
target_compile_definitions(runtime_test PRIVATE ARTIFACT_FOLDER="${CMAKE_CURRENT_BINARY_DIR}")
target_compile_options(runtime_test PRIVATE -O0)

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
