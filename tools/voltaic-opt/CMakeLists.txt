add_executable(voltaic-opt Main.cpp)
target_link_libraries(voltaic-opt PUBLIC voltaic_cpu voltaic_tiling voltaic_transforms)
voltaic_uses_mlir(voltaic-opt)
