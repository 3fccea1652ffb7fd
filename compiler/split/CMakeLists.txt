voltaic_compiler_library(voltaic_split
  SOURCES Budget.cpp Chunks.cpp Cuts.cpp HoistSums.cpp Links.cpp MappedAxes.cpp Passes.cpp Ranks.cpp
          Slicer.cpp Sum.cpp
  LIBRARIES voltaic_abi voltaic_transforms)
