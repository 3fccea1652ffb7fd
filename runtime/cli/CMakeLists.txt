# Its CMake package has renamed the target, and Fedora has a second one for the static library.
find_library(YAML_LIBRARY yaml-cpp REQUIRED)

voltaic_library(voltaic_cli voltaic_profile voltaic_train)
target_link_libraries(voltaic_cli PRIVATE ${YAML_LIBRARY})
# This code runs once in a run, and CLI11 takes long to optimise.
target_compile_options(voltaic_cli PRIVATE -O0)
