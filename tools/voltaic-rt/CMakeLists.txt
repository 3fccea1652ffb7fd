add_library(voltaic_rt_main OBJECT Main.cpp)
target_link_libraries(voltaic_rt_main PUBLIC voltaic_runtime)
# It only parses flags, and CLI11 takes long to optimise.
target_compile_options(voltaic_rt_main PRIVATE -O0)

add_executable(voltaic-rt CarriesNothing.cpp)
target_link_libraries(voltaic-rt PRIVATE voltaic_rt_main)

if(NOT VOLTAIC_COMPILER)
  return()
endif()

# What `compile --exe` copies: the same objects, with every library but the C library inside. That
# one stays shared, since it loads the artifact, the GPU's driver and libcurl.
add_executable(voltaic-trainer CarriesArtifact.cpp)
# fmt has no static form. With nothing inlined or merged, this file's header-only calls leave the
# definitions that the runtime's objects link to.
target_compile_definitions(voltaic-trainer PRIVATE FMT_HEADER_ONLY)
target_compile_options(voltaic-trainer PRIVATE -O2 -fno-inline -Xclang -mno-constructor-aliases)
set_target_properties(voltaic-trainer PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib SKIP_BUILD_RPATH ON)
target_link_libraries(voltaic-trainer PRIVATE voltaic_rt_main voltaic_runtime)
# These come before their shared forms, which `--as-needed` then drops.
set(shared_only)
foreach(name crypto png z yaml-cpp csv utf8proc xxhash)
  find_library(STATIC_${name} lib${name}.a)
  if(STATIC_${name})
    target_link_libraries(voltaic-trainer PRIVATE ${STATIC_${name}})
  else()
    list(APPEND shared_only lib${name})
  endif()
endforeach()
# In releases of Debian after 12, OpenSSL's static library may call zstd.
find_library(STATIC_zstd libzstd.a)
if(STATIC_crypto AND STATIC_zstd)
  target_link_libraries(voltaic-trainer PRIVATE ${STATIC_zstd})
endif()
# Their symbols are hidden, or a libcurl that is loaded later would call our OpenSSL and not its own.
target_link_options(voltaic-trainer PRIVATE
  -static-libstdc++ -static-libgcc LINKER:--exclude-libs=ALL,--gc-sections,--strip-all)

list(JOIN shared_only ", " shared_only)
set_property(SOURCE ${PROJECT_SOURCE_DIR}/compiler/driver/package/Package.cpp
  TARGET_DIRECTORY voltaic_package PROPERTY COMPILE_DEFINITIONS VOLTAIC_TRAINER_NEEDS="${shared_only}")
