voltaic_library(voltaic_runs voltaic_step)
# This code runs once in a run, and its JSON takes long to optimise.
target_compile_options(voltaic_runs PRIVATE -O0)
