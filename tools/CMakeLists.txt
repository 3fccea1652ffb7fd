# Where the programs find libvoltaic-onednn.so.
set(CMAKE_BUILD_RPATH ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)

if(VOLTAIC_COMPILER)
  add_subdirectory(voltaic)
  add_subdirectory(voltaic-opt)
endif()
add_subdirectory(voltaic-rt)
