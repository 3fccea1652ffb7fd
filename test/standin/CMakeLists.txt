# Debian puts the processor in the file's name, and Fedora in the folder's.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-runtime-dir
  OUTPUT_VARIABLE runtime_folder OUTPUT_STRIP_TRAILING_WHITESPACE)
find_file(STANDIN_ASAN_RUNTIME
  NAMES libclang_rt.asan.so libclang_rt.asan-${CMAKE_SYSTEM_PROCESSOR}.so
  PATHS ${runtime_folder} NO_DEFAULT_PATH REQUIRED)

set(library_folder ${CMAKE_CURRENT_BINARY_DIR}/lib)
string(JOIN ":" asan_options
  # An exit code that no test expects of a program.
  exitcode=86
  external_symbolizer_path=${VOLTAIC_LLVM_BIN}/llvm-symbolizer
  print_legend=0
  # The rest of the process is not instrumented, and should run as it does without the sanitizer.
  alloc_dealloc_mismatch=0 allocator_may_return_null=1 detect_leaks=0 detect_odr_violation=0
  detect_stack_use_after_return=0 malloc_context_size=0 quarantine_size_mb=8)

function(standin_library target name version)
  add_library(${target} SHARED Ptx.cpp ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version}
    LIBRARY_OUTPUT_DIRECTORY ${library_folder} CXX_VISIBILITY_PRESET hidden)
  target_link_libraries(${target} PRIVATE fmt::fmt)
  target_link_options(${target} PRIVATE LINKER:-z,defs,-z,nodelete)
endfunction()

# It takes LLVM's code from the compiler that loads it.
add_library(standin_plugin MODULE kernel/ClangPlugin.cpp)
target_include_directories(standin_plugin SYSTEM PRIVATE
  $<TARGET_PROPERTY:voltaic_mlir,INTERFACE_INCLUDE_DIRECTORIES>)

standin_library(standin_nvrtc nvrtc 13 Nvrtc.cpp)
standin_library(standin_driver cuda 1
  Garbage.cpp
  GuardedMemory.cpp
  Settings.cpp
  driver/Call.cpp
  driver/Context.cpp
  driver/Counts.cpp
  driver/Defect.cpp
  driver/DeviceCalls.cpp
  driver/Graph.cpp
  driver/Launch.cpp
  driver/LaunchCalls.cpp
  driver/Memory.cpp
  driver/MemoryCalls.cpp
  driver/ModuleCalls.cpp
  driver/Queue.cpp
  driver/StreamCalls.cpp
  kernel/AsyncCopies.cpp
  kernel/Block.cpp
  kernel/Collective.cpp
  kernel/Fiber.cpp
  kernel/Grid.cpp
  kernel/HostCompiler.cpp
  kernel/Matrix.cpp
  kernel/Module.cpp
  kernel/Order.cpp
  kernel/Source.cpp)
target_link_libraries(standin_driver
  PRIVATE ${STANDIN_ASAN_RUNTIME} ${XXHASH_LIBRARY} ${CMAKE_DL_LIBS})
set_property(SOURCE kernel/HostCompiler.cpp PROPERTY COMPILE_DEFINITIONS
  STANDIN_CACHE_FOLDER="${CMAKE_CURRENT_BINARY_DIR}/cache"
  STANDIN_COMPILER="${CMAKE_CXX_COMPILER}"
  STANDIN_DRIVER="${library_folder}/libcuda.so.1"
  STANDIN_PLUGIN="$<TARGET_FILE:standin_plugin>"
  STANDIN_SOURCE_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")

configure_file(with-standin.in ${PROJECT_BINARY_DIR}/test/bin/with-standin @ONLY)
add_custom_target(standin DEPENDS standin_driver standin_nvrtc standin_plugin)

add_library(standin_in_process OBJECT InProcess.cpp)
target_compile_definitions(standin_in_process
  PRIVATE STANDIN_ASAN_OPTIONS="${asan_options}" STANDIN_FOLDER="${library_folder}")

# voltaic_uses_standin(<program>) makes a program run on the stand-in, however it is started.
function(voltaic_uses_standin target)
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:standin_in_process>)
  add_dependencies(${target} standin)
  # The sanitizer must be the first library. `dlopen` finds the driver already loaded, and an RPATH,
  # unlike a RUNPATH, comes before a real driver in LD_LIBRARY_PATH.
  cmake_path(GET STANDIN_ASAN_RUNTIME PARENT_PATH asan_folder)
  set_property(TARGET ${target} APPEND PROPERTY BUILD_RPATH
    ${asan_folder} $<TARGET_FILE_DIR:standin_driver>)
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags
    "LINKER:--push-state,--no-as-needed,${STANDIN_ASAN_RUNTIME},$<TARGET_FILE:standin_driver>,--pop-state")
endfunction()

add_subdirectory(test)
