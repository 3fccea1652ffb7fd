# voltaic_library(<name> [<library>...]) makes a static library of the sources in the current
# folder. tools/layers.py says which other folders they may include.
function(voltaic_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC ${ARGN})
endfunction()

# voltaic_embed(<header> <namespace> <file>...) generates a header for the current folder with the
# text of each file as a constant. That of gpt2-gguf.vt is called `gpt2_gguf`.
function(voltaic_embed header namespace)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  foreach(file ${ARGN})
    cmake_path(GET file STEM name)
    string(MAKE_C_IDENTIFIER ${name} name)
    file(READ ${file} text)
    string(APPEND constants "constexpr const char *${name} = R\"embedded(${text})embedded\";\n")
  endforeach()
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/${folder}/${header} @ONLY
    CONTENT "#pragma once\nnamespace ${namespace} {\n@constants@}\n")
endfunction()
