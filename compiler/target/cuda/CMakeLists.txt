# Every module starts with these.
foreach(part Basics Reduce Contract Feed)
  set(part_file ${CMAKE_CURRENT_SOURCE_DIR}/device/${part}.cuh)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${part_file})
  file(READ ${part_file} part_text)
  string(APPEND device_code "${part_text}\n")
endforeach()
configure_file(DeviceCode.h.in ${PROJECT_BINARY_DIR}/generated/compiler/target/cuda/DeviceCode.h @ONLY)

voltaic_compiler_library(voltaic_cuda voltaic_schedule ${CMAKE_DL_LIBS})
