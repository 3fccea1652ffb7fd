voltaic_compiler_library(voltaic_reference
  SOURCES Composites.cpp Interpreter.cpp Math.cpp NonFinite.cpp Scalar.cpp Tensor.cpp Term.cpp
          Trigonometry.cpp
  LIBRARIES voltaic_ir)
