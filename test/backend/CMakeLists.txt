voltaic_compiler_library(voltaic_backend_harness
  SOURCES Harness.cpp
  LIBRARIES voltaic_artifact voltaic_random_graph voltaic_runtime_core GTest::gtest)
voltaic_test(backend_test MLIR
  SOURCES ArtifactTest.cpp KernelTest.cpp MathTest.cpp
  LIBRARIES voltaic_backend_harness)

# For the lit tests of the examples.
add_executable(check-bits CheckBits.cpp)
set_target_properties(check-bits PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
target_link_libraries(check-bits PRIVATE voltaic_backend_harness GTest::gtest_main)
voltaic_uses_mlir(check-bits)
