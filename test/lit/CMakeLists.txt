add_test(NAME lit
  COMMAND ${VOLTAIC_LLVM_BIN}/lit --succinct --verbose --no-progress-bar ${CMAKE_CURRENT_BINARY_DIR})
configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
