# Debian keeps lit among LLVM's programs, and Fedora in /usr/bin.
find_program(VOLTAIC_LIT lit HINTS ${VOLTAIC_LLVM_BIN} REQUIRED)
set(lit ${VOLTAIC_LIT} --succinct --verbose --no-progress-bar)
add_test(NAME lit COMMAND ${lit} --filter-out=golden/targets/ ${CMAKE_CURRENT_BINARY_DIR})
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

# A test for each target, so that CTest's output says which of them this machine has run.
file(GLOB target_tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} golden/targets/*.test)
foreach(test ${target_tests})
  cmake_path(GET test STEM target)
  add_test(NAME golden-${target} COMMAND ${lit} ${CMAKE_CURRENT_BINARY_DIR}/${test})
  set_tests_properties(golden-${target} PROPERTIES SKIP_REGULAR_EXPRESSION "Unsupported: 1 ")
endforeach()
