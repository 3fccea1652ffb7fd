cmake_minimum_required(VERSION 3.25)
project(Quadrants LANGUAGES C)

find_package(Voltaic 0.1 REQUIRED)

add_executable(quadrants main.c)
voltaic_compile(quadrants quadrants.vt)
target_link_libraries(quadrants PRIVATE Voltaic::voltaic)
