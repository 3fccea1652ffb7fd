# Each report carries its style sheet.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report.css)
file(READ report.css report_style)
configure_file(Style.h.in ${PROJECT_BINARY_DIR}/generated/compiler/driver/history/Style.h @ONLY)

find_path(DTL_INCLUDE_DIR dtl/dtl.hpp REQUIRED)
voltaic_library(voltaic_history voltaic_driver_support)
target_include_directories(voltaic_history SYSTEM PRIVATE ${DTL_INCLUDE_DIR})
# dtl 1.20 has a method that does not compile, which clang overlooks if it parses only those in use.
set_source_files_properties(LineDiff.cpp PROPERTIES
  COMPILE_OPTIONS "-fdelayed-template-parsing;-Wno-delayed-template-parsing-in-cxx20")
# This code runs once in a command, and the JSON library takes long to optimise.
target_compile_options(voltaic_history PRIVATE -O0)
