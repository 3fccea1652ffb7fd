# Puts the targets that have been defined under the sanitizer that VOLTAIC_SANITIZER names.
if(VOLTAIC_SANITIZER STREQUAL compiler)
  # Only what uses MLIR is instrumented, since the other configurations cover the rest.
  target_compile_options(voltaic_mlir INTERFACE -fsanitize=address -gline-tables-only)
  target_link_options(voltaic_mlir INTERFACE -fsanitize=address)
  foreach(target ${compiled_targets})
    target_compile_options(${target} PRIVATE SHELL:-O0)
  endforeach()
  return()
elseif(VOLTAIC_COMPILER)
  message(FATAL_ERROR "With VOLTAIC_COMPILER=ON, VOLTAIC_SANITIZER can only be `compiler`.")
elseif(VOLTAIC_SANITIZER STREQUAL address)
  set(sanitize -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all)
elseif(VOLTAIC_SANITIZER STREQUAL thread)
  set(sanitize -fsanitize=thread)
else()
  message(FATAL_ERROR "VOLTAIC_SANITIZER is `${VOLTAIC_SANITIZER}`, not `address` or `thread`.")
endif()
set(VOLTAIC_SANITIZED_LEVEL -O0 CACHE STRING "The optimisation level under a sanitizer")

# Parsing these takes most of an unoptimised build.
file(CONFIGURE OUTPUT Precompiled.cpp CONTENT "")
add_library(voltaic_sanitized_headers OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(voltaic_sanitized_headers PRIVATE voltaic_abi fmt::fmt)
target_precompile_headers(voltaic_sanitized_headers PRIVATE
  <algorithm> <chrono> <deque> <filesystem> <fstream> <functional> <map> <random> <set> <thread>
  <variant> <fmt/format.h> <gmock/gmock.h> <nlohmann/json.hpp> <schema/manifest_generated.h>)

foreach(target ${compiled_targets} voltaic_sanitized_headers)
  get_target_property(type ${target} TYPE)
  # `SHELL:` keeps CMake from dropping the level as a repeat of an earlier one.
  # The assertions catch an index that is beyond a container's size but within its capacity.
  target_compile_options(${target}
    PRIVATE ${sanitize} SHELL:${VOLTAIC_SANITIZED_LEVEL} -gline-tables-only -D_GLIBCXX_ASSERTIONS)
  # The runtime is position-independent, and all users of a precompiled header must agree on that.
  target_compile_options(${target} PRIVATE -fPIC)
  target_link_options(${target} PRIVATE ${sanitize})
  if(NOT type STREQUAL MODULE_LIBRARY AND NOT target STREQUAL voltaic_sanitized_headers)
    target_precompile_headers(${target} REUSE_FROM voltaic_sanitized_headers)
  endif()
endforeach()
