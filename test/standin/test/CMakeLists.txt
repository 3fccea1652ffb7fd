voltaic_test(standin_test SOURCES DriverTest.cpp KernelTest.cpp MatrixTest.cpp ../Ptx.cpp
  LIBRARIES fmt::fmt)
voltaic_uses_standin(standin_test)
target_compile_options(standin_test PRIVATE -O0)
target_compile_definitions(standin_test PRIVATE
  STANDIN_TEST_COUNTS="${CMAKE_CURRENT_BINARY_DIR}/counts"
  STANDIN_TEST_KERNELS="${CMAKE_CURRENT_SOURCE_DIR}/Kernels.cu")
