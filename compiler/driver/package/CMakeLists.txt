# Each C header carries a copy of the ABI and, with embedded weights, the code that calls `predict`.
voltaic_embed(Embedded.h voltaic::embedded
  ${PROJECT_SOURCE_DIR}/runtime/abi/voltaic_abi.h predict.h.txt)

voltaic_compiler_library(voltaic_package voltaic_export voltaic_script)
