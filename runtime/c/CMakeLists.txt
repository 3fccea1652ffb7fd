file(STRINGS voltaic.h api_version REGEX "^#define VOLTAIC_API_M")
list(TRANSFORM api_version REPLACE ".* " "")
list(GET api_version 0 api_major)
list(JOIN api_version . api_version)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(libvoltaic SHARED ${sources})
target_link_libraries(libvoltaic PRIVATE voltaic_train)
target_link_options(libvoltaic PRIVATE -fuse-ld=lld LINKER:--no-undefined
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(libvoltaic PROPERTIES
  OUTPUT_NAME voltaic EXPORT_NAME voltaic VERSION ${api_version} SOVERSION ${api_major}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib BUILD_RPATH $ORIGIN INSTALL_RPATH $ORIGIN
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# So that the build folder can stand for an installation.
configure_file(voltaic.h ${PROJECT_BINARY_DIR}/include/voltaic.h COPYONLY)

# Static, so that its call into the model's library makes every linker keep that.
add_library(voltaic-volta STATIC Volta.c)
target_link_libraries(voltaic-volta INTERFACE libvoltaic)
target_compile_options(voltaic-volta PRIVATE -O2)
set_target_properties(voltaic-volta PROPERTIES POSITION_INDEPENDENT_CODE ON EXPORT_NAME volta
  ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
