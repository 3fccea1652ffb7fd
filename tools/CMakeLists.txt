add_subdirectory(voltaic)
add_subdirectory(voltaic-opt)
add_subdirectory(voltaic-rt)
