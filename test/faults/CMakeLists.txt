add_library(faults MODULE Faults.cpp)
target_link_libraries(faults PRIVATE ${CMAKE_DL_LIBS})
