voltaic_compiler_library(voltaic_transforms
  SOURCES Algebra.cpp ExpandMath.cpp ExpandSpreads.cpp Fold.cpp Passes.cpp Simplify.cpp Views.cpp
  LIBRARIES voltaic_autograd voltaic_ir voltaic_reference)
