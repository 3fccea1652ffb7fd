voltaic_compiler_library(voltaic_cpu
  SOURCES CodeBuilder.cpp ComputedReads.cpp Emit.cpp Kernel.cpp LaneSums.cpp Launches.cpp Lower.cpp
          Machine.cpp Maps.cpp Nest.cpp Prefetcher.cpp Scatter.cpp Symbols.cpp TiledReduction.cpp
          Tiling.cpp SparseProduct.cpp
  LIBRARIES voltaic_plan)
