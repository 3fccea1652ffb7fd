# Compiles the sources of a target several at a time. Most of a file's time, in clang and in
# clang-tidy, goes to templates that its neighbours instantiate too. So the private names of one
# target must differ.
set(VOLTAIC_FILES_IN_UNIT 10 CACHE STRING "The most sources that are compiled as one; 1 for none")

function(targets_below folder result)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  get_directory_property(children DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(child ${children})
    targets_below(${child} more)
    list(APPEND targets ${more})
  endforeach()
  set(${result} ${targets} PARENT_SCOPE)
endfunction()

targets_below(${PROJECT_SOURCE_DIR} compiled_targets)
foreach(target ${compiled_targets})
  get_target_property(type ${target} TYPE)
  if(type MATCHES "INTERFACE|UTILITY")
    list(REMOVE_ITEM compiled_targets ${target})
    continue()
  endif()
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  list(LENGTH sources count)
  if(count GREATER 1 AND VOLTAIC_FILES_IN_UNIT GREATER 1)
    set_target_properties(${target} PROPERTIES
      UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE ${VOLTAIC_FILES_IN_UNIT})
  endif()
endforeach()
