add_subdirectory(abi)

find_package(Threads REQUIRED)
add_compile_options(-O2)

# Enough to load and call an artifact, with few dependencies so that it is easy to cross-build.
add_library(voltaic_runtime_core STATIC
  core/Artifact.cpp
  core/Buffer.cpp
  core/Executor.cpp
  core/File.cpp
  core/Processor.cpp
  core/ThreadPool.cpp)
target_link_libraries(voltaic_runtime_core
  PUBLIC voltaic_abi fmt::fmt
  PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
