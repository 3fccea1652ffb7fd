# Debian keeps lit among LLVM's programs, and Fedora in /usr/bin.
find_program(VOLTAIC_LIT lit HINTS ${VOLTAIC_LLVM_BIN} REQUIRED)
add_test(NAME lit
  COMMAND ${VOLTAIC_LIT} --succinct --verbose --no-progress-bar ${CMAKE_CURRENT_BINARY_DIR})
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
