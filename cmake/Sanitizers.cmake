# Puts every target that has been defined under the sanitizer that VOLTAIC_SANITIZER names.
if(VOLTAIC_COMPILER)
  message(FATAL_ERROR "VOLTAIC_SANITIZER needs VOLTAIC_COMPILER=OFF: LLVM is not instrumented.")
elseif(VOLTAIC_SANITIZER STREQUAL address)
  set(sanitize -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all)
elseif(VOLTAIC_SANITIZER STREQUAL thread)
  set(sanitize -fsanitize=thread)
else()
  message(FATAL_ERROR "VOLTAIC_SANITIZER is `${VOLTAIC_SANITIZER}`, not `address` or `thread`.")
endif()
set(VOLTAIC_SANITIZED_LEVEL -O0 CACHE STRING "The optimisation level under a sanitizer")

function(targets_below folder result)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child ${children})
    targets_below(${child} more)
    list(APPEND targets ${more})
  endforeach()
  set(${result} ${targets} PARENT_SCOPE)
endfunction()

# Parsing these takes most of an unoptimised build.
file(CONFIGURE OUTPUT Precompiled.cpp CONTENT "")
add_library(voltaic_sanitized_headers OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(voltaic_sanitized_headers PRIVATE voltaic_abi fmt::fmt)
target_precompile_headers(voltaic_sanitized_headers PRIVATE
  <algorithm> <chrono> <deque> <filesystem> <fstream> <functional> <map> <random> <set> <thread>
  <variant> <fmt/format.h> <gmock/gmock.h> <nlohmann/json.hpp> <schema/manifest_generated.h>)

# Instantiating templates takes most of the rest, so the sources of a folder are compiled as one.
function(unite_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  get_target_property(base ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source BASE_DIRECTORY ${base})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY UNITY_GROUP ${group})
    # One with options of its own would be left out, and these only lower the optimisation.
    set_property(SOURCE ${source} TARGET_DIRECTORY ${target} PROPERTY COMPILE_OPTIONS)
  endforeach()
endfunction()

targets_below(${PROJECT_SOURCE_DIR} targets)
foreach(target ${targets})
  get_target_property(type ${target} TYPE)
  if(type MATCHES "INTERFACE|UTILITY")
    continue()
  endif()
  # `SHELL:` keeps CMake from dropping the level as a repeat of an earlier one.
  # The assertions catch an index that is beyond a container's size but within its capacity.
  target_compile_options(${target}
    PRIVATE ${sanitize} SHELL:${VOLTAIC_SANITIZED_LEVEL} -gline-tables-only -D_GLIBCXX_ASSERTIONS)
  target_link_options(${target} PRIVATE ${sanitize})
  if(NOT type STREQUAL MODULE_LIBRARY AND NOT target STREQUAL voltaic_sanitized_headers)
    target_precompile_headers(${target} REUSE_FROM voltaic_sanitized_headers)
    unite_by_folder(${target})
  endif()
endforeach()
