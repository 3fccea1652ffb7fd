add_executable(voltaic-rt Main.cpp)
target_link_libraries(voltaic-rt PRIVATE voltaic_runtime)
# It only parses flags, and CLI11 takes long to optimise.
target_compile_options(voltaic-rt PRIVATE -O0)
