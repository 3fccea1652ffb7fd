find_package(LLD REQUIRED CONFIG HINTS ${LLVM_DIR}/../lld)

voltaic_compiler_library(voltaic_pipeline
  voltaic_cpu voltaic_cuda voltaic_tiling voltaic_transforms voltaic_support lldELF lldCommon)
