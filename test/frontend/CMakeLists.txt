voltaic_test(frontend_test MLIR
  SOURCES Harness.cpp ModelTest.cpp ScriptTest.cpp TensorTest.cpp TrainingTest.cpp
  LIBRARIES voltaic_frontend voltaic_reference)
