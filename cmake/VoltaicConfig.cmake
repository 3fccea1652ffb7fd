# find_package(Voltaic) gives the targets Voltaic::voltaic and Voltaic::volta, and this function.
include(${CMAKE_CURRENT_LIST_DIR}/VoltaicTargets.cmake)

# voltaic_compile(<target> <script> [<flag>...]) compiles the script into <stem>.so and <stem>.h in
# the current build folder, before the target, whose sources can then include that header.
function(voltaic_compile target script)
  cmake_path(SET compiler NORMALIZE ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../../bin/voltaic)
  cmake_path(ABSOLUTE_PATH script)
  cmake_path(GET script STEM LAST_ONLY stem)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${stem})
  add_custom_command(
    OUTPUT ${output}.so ${output}.h
    COMMAND ${compiler} compile ${script} -o ${output}.so --depfile ${output}.d ${ARGN}
    DEPENDS ${script} ${compiler}
    DEPFILE ${output}.d
    VERBATIM)
  target_sources(${target} PRIVATE ${output}.h)
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
