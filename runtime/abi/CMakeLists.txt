find_program(FLATC flatc REQUIRED)

# voltaic_schema(<target> <name>.fbs) makes "schema/<name>_generated.h" available to dependants.
function(voltaic_schema target schema)
  cmake_path(GET schema STEM stem)
  set(folder ${PROJECT_BINARY_DIR}/generated/schema)
  add_custom_command(
    OUTPUT ${folder}/${stem}_generated.h
    COMMAND ${FLATC} --cpp --cpp-std c++17 --gen-object-api --gen-compare --scoped-enums
            --reflect-types -o ${folder} ${CMAKE_CURRENT_SOURCE_DIR}/${schema}
    DEPENDS ${schema})
  add_library(${target} INTERFACE ${folder}/${stem}_generated.h)
endfunction()

voltaic_schema(voltaic_abi manifest.fbs)
target_compile_definitions(voltaic_abi INTERFACE VOLTAIC_VERSION="${PROJECT_VERSION}")

voltaic_schema(voltaic_known_answers_schema known_answers.fbs)
target_link_libraries(voltaic_known_answers_schema INTERFACE voltaic_abi ZLIB::ZLIB)
