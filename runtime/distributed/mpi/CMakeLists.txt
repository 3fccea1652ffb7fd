# A library of its own, so that the programs start, and build, without MPI.
find_package(PkgConfig)
if(PKG_CONFIG_FOUND)
  # Fedora keeps each MPI in a folder of its own.
  list(APPEND CMAKE_PREFIX_PATH /usr/lib64/openmpi)
  pkg_check_modules(OPEN_MPI IMPORTED_TARGET ompi-c)
endif()
if(OPEN_MPI_FOUND)
  add_library(voltaic-mpi MODULE Plugin.cpp)
  target_compile_definitions(voltaic-mpi PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(voltaic-mpi PRIVATE voltaic_abi PkgConfig::OPEN_MPI)
  set_target_properties(voltaic-mpi PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  add_dependencies(voltaic_distributed voltaic-mpi)
endif()
