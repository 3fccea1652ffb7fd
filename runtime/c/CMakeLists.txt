# The programs and the shared library link the same objects, so the runtime is compiled once.
set_target_properties(voltaic_runtime voltaic_runtime_core PROPERTIES POSITION_INDEPENDENT_CODE ON)
