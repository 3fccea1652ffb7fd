# Cross-builds for ARM64 Linux with clang and LLD, against what `tools/setup --aarch64` unpacks.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER_TARGET aarch64-linux-gnu)
set(CMAKE_CXX_COMPILER_TARGET aarch64-linux-gnu)
set(CMAKE_EXE_LINKER_FLAGS_INIT -fuse-ld=lld)

set(CMAKE_SYSROOT "$ENV{HOME}/.cache/voltaic/aarch64")
if(NOT "$ENV{XDG_CACHE_HOME}" STREQUAL "")
  set(CMAKE_SYSROOT "$ENV{XDG_CACHE_HOME}/voltaic/aarch64")
endif()
if(NOT EXISTS "${CMAKE_SYSROOT}/packages.txt")
  message(FATAL_ERROR "There are no ARM64 libraries in ${CMAKE_SYSROOT}; run `tools/setup --aarch64`")
endif()

# flatc has to run on this machine; all else has to be the other's.
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
