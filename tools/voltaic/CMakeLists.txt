file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(voltaic ${sources})
target_link_libraries(voltaic PRIVATE voltaic_driver)
# This code only parses flags and prints, and CLI11 and the JSON library take long to optimise.
target_compile_options(voltaic PRIVATE -O0)
