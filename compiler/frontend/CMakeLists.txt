voltaic_compiler_library(voltaic_frontend
  SOURCES Builtins.cpp Datasets.cpp Expressions.cpp Frontend.cpp Interpreter.cpp Lowering.cpp
          Members.cpp Operators.cpp Overrides.cpp Properties.cpp Settings.cpp Statements.cpp
          Tape.cpp Tensors.cpp Value.cpp
  LIBRARIES voltaic_abi voltaic_ir voltaic_lang voltaic_transforms)
