# parts/gpt2-gguf.vt becomes the constant `parts::gpt2_gguf`.
file(GLOB part_files CONFIGURE_DEPENDS parts/*.vt)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${part_files})
foreach(file ${part_files})
  cmake_path(GET file STEM name)
  string(MAKE_C_IDENTIFIER ${name} name)
  file(READ ${file} text)
  string(APPEND parts "constexpr std::string_view ${name} = R\"vt(${text})vt\";\n")
endforeach()
configure_file(Parts.h.in ${PROJECT_BINARY_DIR}/generated/compiler/driver/extract/Parts.h @ONLY)

voltaic_library(voltaic_extract voltaic_lang voltaic_runtime)
target_compile_options(voltaic_extract PRIVATE -O0)
