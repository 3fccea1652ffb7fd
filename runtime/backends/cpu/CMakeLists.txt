voltaic_library(voltaic_backend_cpu voltaic_exec Threads::Threads)
