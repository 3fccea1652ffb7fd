voltaic_compiler_library(voltaic_plan
  SOURCES ChooseLayouts.cpp Copy.cpp Cost.cpp Evict.cpp Fuse.cpp Hoist.cpp Motion.cpp Nodes.cpp OneDnn.cpp
          Partition.cpp Passes.cpp PlanMemory.cpp Recompute.cpp ScalarOps.cpp Schedule.cpp
          Storage.cpp Target.cpp Sparse.cpp WeightCopies.cpp
  LIBRARIES voltaic_abi voltaic_ir)
