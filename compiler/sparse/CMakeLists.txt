voltaic_compiler_library(voltaic_sparse
  SOURCES Embed.cpp KeepMasks.cpp Matrices.cpp Patterns.cpp
  LIBRARIES voltaic_abi voltaic_plan)
