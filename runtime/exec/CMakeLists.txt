voltaic_library(voltaic_exec voltaic_support)
target_link_libraries(voltaic_exec PRIVATE Threads::Threads)
