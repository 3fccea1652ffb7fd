voltaic_test(backend_test MLIR
  SOURCES ArtifactTest.cpp Harness.cpp KernelTest.cpp MathTest.cpp
  LIBRARIES voltaic_artifact voltaic_random_graph voltaic_runtime_core)
