voltaic_compiler_library(voltaic_random_graph SOURCES RandomGraph.cpp LIBRARIES voltaic_reference)
voltaic_test(graph_test MLIR
  SOURCES EqualRowsTest.cpp GradientTest.cpp RandomBitsTest.cpp SimplifyTest.cpp SumTest.cpp
  LIBRARIES voltaic_random_graph voltaic_transforms)
