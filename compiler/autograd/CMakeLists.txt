voltaic_compiler_library(voltaic_autograd
  SOURCES BatchAnalysis.cpp BatchPasses.cpp Differentiate.cpp Rules.cpp
  LIBRARIES voltaic_ir)
