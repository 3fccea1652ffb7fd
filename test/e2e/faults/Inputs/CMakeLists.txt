add_library(faults MODULE Faults.cpp)
target_link_libraries(faults PRIVATE ${CMAKE_DL_LIBS})
add_library(no_locks MODULE NoLocks.cpp)
