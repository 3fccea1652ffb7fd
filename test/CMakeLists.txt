find_package(GTest REQUIRED)

# voltaic_test(<name> SOURCES ... LIBRARIES ... [MLIR]) adds one GoogleTest program. A source may
# be a pattern.
function(voltaic_test name)
  cmake_parse_arguments(ARG "MLIR" "" "SOURCES;LIBRARIES" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${ARG_SOURCES})
  add_executable(${name} ${sources})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES} GTest::gmock GTest::gtest_main)
  if(ARG_MLIR)
    voltaic_uses_mlir(${name})
  endif()
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT VOLTAIC_OFFLINE=1)
endfunction()

add_subdirectory(fuzz)
add_subdirectory(lang)
add_subdirectory(runtime)
if(VOLTAIC_COMPILER)
  add_subdirectory(standin)
  add_subdirectory(compiler)
  add_subdirectory(e2e/faults/Inputs)

  # Debian keeps lit among LLVM's programs, and Fedora in /usr/bin.
  find_program(VOLTAIC_LIT lit HINTS ${VOLTAIC_LLVM_BIN} REQUIRED)
  set(lit ${VOLTAIC_LIT} --succinct --verbose --no-progress-bar)
  add_test(NAME lit COMMAND ${lit} --filter-out=golden/targets/ ${CMAKE_CURRENT_BINARY_DIR})
  configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

  # A test for each target, so that CTest's output says which of them this machine has run.
  file(GLOB target_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
    e2e/golden/targets/*.test)
  foreach(test ${target_tests})
    cmake_path(GET test STEM target)
    add_test(NAME golden-${target} COMMAND ${lit} ${CMAKE_CURRENT_BINARY_DIR}/${test})
    set_tests_properties(golden-${target} PROPERTIES SKIP_REGULAR_EXPRESSION "Unsupported: 1 ")
  endforeach()
endif()
