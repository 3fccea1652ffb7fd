add_compile_options(-O2)
# The programs and the shared library link the same objects, so the runtime is compiled once.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
find_library(XXHASH_LIBRARY xxhash REQUIRED)

foreach(folder abi support formats exec backends/cpu backends/cuda backends data weights step
               distributed runs train profile cli)
  add_subdirectory(${folder})
endforeach()
if(VOLTAIC_COMPILER)
  add_subdirectory(backends/onednn)
  add_subdirectory(distributed/mpi)
endif()

add_library(voltaic_runtime INTERFACE)
target_link_libraries(voltaic_runtime INTERFACE voltaic_cli)
