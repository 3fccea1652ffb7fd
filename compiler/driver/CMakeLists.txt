foreach(folder support extract history compile script package)
  add_subdirectory(${folder})
endforeach()

voltaic_compiler_library(voltaic_driver
  voltaic_explain voltaic_extract voltaic_package voltaic_script)
