# Linking a program with MLIR is slow, so each of these holds the tests of several folders.
function(support_library name type source)
  add_library(${name} ${type} ${source})
  target_link_libraries(${name} PUBLIC ${ARGN})
  voltaic_uses_mlir(${name})
endfunction()

support_library(random_graph STATIC support/RandomGraph.cpp voltaic_reference)
voltaic_test(graph_test MLIR
  SOURCES ir/*.cpp reference/*.cpp analysis/*.cpp transforms/*.cpp autograd/*.cpp schedule/*.cpp
          tiling/BudgetTest.cpp tiling/TermListsTest.cpp
  LIBRARIES random_graph voltaic_pipeline)
voltaic_test(frontend_test MLIR
  SOURCES frontend/*.cpp step/*.cpp
  LIBRARIES voltaic_frontend voltaic_pipeline)
voltaic_test(driver_test MLIR
  SOURCES driver/*.cpp
  LIBRARIES voltaic_driver)

support_library(backend_harness STATIC support/Harness.cpp
  random_graph voltaic_pipeline voltaic_runtime GTest::gtest)
support_library(on_cpu OBJECT support/OnCpu.cpp backend_harness)
support_library(on_gpu OBJECT support/OnGpu.cpp backend_harness)
# Each of these is linked once with `on_cpu` and once with `on_gpu`.
support_library(chunk_tests OBJECT tiling/ChunkTest.cpp backend_harness)
support_library(kernel_tests OBJECT "target/KernelTest.cpp;target/ScatterTest.cpp" backend_harness)
support_library(check_bits OBJECT support/CheckBits.cpp backend_harness)

voltaic_test(backend_test MLIR
  SOURCES math/*.cpp sparse/*.cpp pipeline/*.cpp target/cpu/*.cpp
  LIBRARIES chunk_tests kernel_tests on_cpu voltaic_sparse)
voltaic_test(gpu_backend_test MLIR
  SOURCES target/cuda/*.cpp known_answers/*.cpp
  LIBRARIES chunk_tests kernel_tests on_gpu voltaic_known_answers)
voltaic_uses_standin(gpu_backend_test)

# For the lit tests of the examples.
function(check_bits_program name device)
  add_executable(${name})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
  target_link_libraries(${name} PRIVATE check_bits on_${device} GTest::gtest_main)
endfunction()
check_bits_program(check-bits cpu)
check_bits_program(check-gpu-bits gpu)
voltaic_uses_standin(check-gpu-bits)
