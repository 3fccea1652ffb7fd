# voltaic_library(<name> [<library>...]) makes a static library of the sources in the current
# folder. tools/layers.py says which other folders they may include.
function(voltaic_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()
