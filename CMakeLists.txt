cmake_minimum_required(VERSION 3.25)
project(Voltaic VERSION 0.3.0 LANGUAGES C CXX)

option(VOLTAIC_COMPILER "Build the compiler, which needs LLVM and MLIR" ON)
option(VOLTAIC_TESTS "Build the test suites" ON)
set(VOLTAIC_SANITIZER "" CACHE STRING "`address`, which includes UBSan and the fuzzers, or `thread`")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# The numerics contract allows an FMA only where one is written.
add_compile_options(-ffp-contract=off -O1 -Wall -Wextra)
# libstdc++ 12 would warn of a function that its own `stable_sort` calls.
add_compile_options(-U__DEPRECATED)
add_link_options(LINKER:--as-needed)
include_directories(${PROJECT_SOURCE_DIR})
include_directories(SYSTEM ${PROJECT_BINARY_DIR}/generated)

find_package(fmt REQUIRED)
# From version 11 on, `fmt::join` is there and not in format.h.
if(fmt_VERSION VERSION_GREATER_EQUAL 11)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:SHELL:-include fmt/ranges.h>")
endif()

include(cmake/Library.cmake)
add_subdirectory(lang)
add_subdirectory(runtime)
# A sanitizer's precompiled header cannot serve both programs and a shared library.
if(NOT VOLTAIC_SANITIZER)
  add_subdirectory(runtime/c)
endif()
if(VOLTAIC_COMPILER)
  add_subdirectory(compiler)
endif()
add_subdirectory(tools)
if(VOLTAIC_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
include(cmake/Unity.cmake)
if(VOLTAIC_SANITIZER)
  include(cmake/Sanitizers.cmake)
else()
  include(cmake/Install.cmake)
endif()
