# Each C header that `compile` writes carries a copy of the ABI.
set(abi_file ${PROJECT_SOURCE_DIR}/runtime/abi/voltaic_abi.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${abi_file})
file(READ ${abi_file} abi_header)
configure_file(Embedded.h.in ${PROJECT_BINARY_DIR}/generated/tools/voltaic/Embedded.h @ONLY)

add_executable(voltaic
  Bench.cpp CHeader.cpp Cache.cpp Check.cpp Compile.cpp Device.cpp ExportPy.cpp Info.cpp Main.cpp
  Output.cpp Rehearsal.cpp Run.cpp Session.cpp WeightStore.cpp)
target_link_libraries(voltaic PRIVATE
  voltaic_artifact voltaic_export voltaic_frontend voltaic_lang voltaic_runtime)
voltaic_uses_mlir(voltaic)
# These only parse flags and print, and their libraries take long to optimise.
set_source_files_properties(Main.cpp Output.cpp
  PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
