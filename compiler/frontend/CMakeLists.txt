voltaic_compiler_library(voltaic_frontend
  SOURCES Batching.cpp Builtins.cpp Datasets.cpp Einsum.cpp Expressions.cpp Frontend.cpp Indexing.cpp Interpreter.cpp Loops.cpp Lowering.cpp
          Members.cpp Operators.cpp Overrides.cpp Properties.cpp Settings.cpp Statements.cpp
          Tape.cpp Tensors.cpp Value.cpp Weights.cpp
  LIBRARIES voltaic_abi voltaic_ir voltaic_lang voltaic_transforms)
