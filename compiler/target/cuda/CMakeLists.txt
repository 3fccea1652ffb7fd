voltaic_embed(Embedded.h voltaic::embedded
  device/Basics.cuh device/Reduce.cuh device/Tables.cuh device/Contract.cuh device/Feed.cuh
  device/Quantize.cuh device/Mma.cuh)

voltaic_compiler_library(voltaic_cuda voltaic_schedule ${CMAKE_DL_LIBS})
