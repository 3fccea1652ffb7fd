# Each C header that `compile` writes carries a copy of the ABI.
set(abi_file ${PROJECT_SOURCE_DIR}/runtime/abi/voltaic_abi.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${abi_file})
file(READ ${abi_file} abi_header)
# That of a library with weights inside also carries the code that calls it.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Predict.h.txt)
file(READ Predict.h.txt predict_header)
# Each report carries its style sheet.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS runs/report.css)
file(READ runs/report.css report_style)
configure_file(Embedded.h.in ${PROJECT_BINARY_DIR}/generated/tools/voltaic/Embedded.h @ONLY)

# The commands that read past runs need no compiler.
add_library(voltaic_history OBJECT
  runs/Chart.cpp runs/Deliver.cpp runs/Diff.cpp runs/Export.cpp runs/FileName.cpp runs/LineDiff.cpp
  runs/List.cpp runs/Report.cpp runs/RunRecord.cpp runs/Show.cpp runs/TextTable.cpp runs/Zarr.cpp)
target_link_libraries(voltaic_history PRIVATE voltaic_runtime)
target_compile_options(voltaic_history PRIVATE -O0)

add_executable(voltaic
  Checkup.cpp Doctor.cpp Extract.cpp Init.cpp
  Bench.cpp CHeader.cpp Cache.cpp Check.cpp CheckNumerics.cpp Compile.cpp Device.cpp Explain.cpp
  ExportPy.cpp Info.cpp Lineage.cpp Main.cpp Output.cpp OutputPlaces.cpp Rehearsal.cpp Run.cpp
  Session.cpp Sweep.cpp SweepPlan.cpp Tune.cpp Verify.cpp WeightStore.cpp
  BenchInference.cpp KnownWeights.cpp PredictHeader.cpp RowStrategies.cpp Sparsify.cpp Trainer.cpp
  Depfile.cpp Loads.cpp)
target_link_libraries(voltaic PRIVATE
  voltaic_pipeline voltaic_explain voltaic_export voltaic_frontend voltaic_lang voltaic_history
  voltaic_known_answers voltaic_extract voltaic_runtime voltaic_sparse)
voltaic_uses_mlir(voltaic)
# These only parse flags and print, and their libraries take long to optimise.
set_source_files_properties(Main.cpp Output.cpp
  PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
