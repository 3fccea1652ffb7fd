# A library of its own, so that the programs start, and build, without oneDNN.
find_library(ONEDNN_LIBRARY dnnl)
find_library(GOMP_LIBRARY libgomp.so.1)
if(ONEDNN_LIBRARY AND GOMP_LIBRARY)
  add_library(voltaic-onednn MODULE Plugin.cpp)
  target_link_libraries(voltaic-onednn PRIVATE voltaic_abi ${ONEDNN_LIBRARY} ${GOMP_LIBRARY})
  set_target_properties(voltaic-onednn PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
  add_dependencies(voltaic_backend_cpu voltaic-onednn)
endif()
