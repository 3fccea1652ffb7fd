# Each report carries its style sheet.
voltaic_embed(Embedded.h voltaic::embedded report.css)

# Where the system has no package of dtl, its headers come from its makers' release 1.21.
find_path(DTL_INCLUDE_DIR dtl/dtl.hpp)
if(NOT DTL_INCLUDE_DIR)
  include(FetchContent)
  FetchContent_Declare(dtl GIT_REPOSITORY https://github.com/cubicdaiya/dtl.git
    GIT_TAG 32567bb9ec704f09040fb1ed7431a3d967e3df03)
  FetchContent_MakeAvailable(dtl)
  set(DTL_INCLUDE_DIR ${dtl_SOURCE_DIR})
endif()

voltaic_library(voltaic_history voltaic_driver_support)
target_include_directories(voltaic_history SYSTEM PRIVATE ${DTL_INCLUDE_DIR})
# dtl 1.20 has a method that does not compile, which clang overlooks if it parses only those in use.
set_source_files_properties(LineDiff.cpp PROPERTIES
  COMPILE_OPTIONS "-fdelayed-template-parsing;-Wno-delayed-template-parsing-in-cxx20")
# This code runs once in a command, and the JSON library takes long to optimise.
target_compile_options(voltaic_history PRIVATE -O0)
