# Each C header carries a copy of the ABI and, with embedded weights, the code that calls `predict`.
set(abi_file ${PROJECT_SOURCE_DIR}/runtime/abi/voltaic_abi.h)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${abi_file} Predict.h.txt)
file(READ ${abi_file} abi_header)
file(READ Predict.h.txt predict_header)
configure_file(Embedded.h.in ${PROJECT_BINARY_DIR}/generated/compiler/driver/package/Embedded.h @ONLY)

voltaic_compiler_library(voltaic_package voltaic_export voltaic_script)
