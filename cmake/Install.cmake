# What `cmake --install` and CPack put in place. Every part finds the others by a relative path, as
# in the build folder, so the folders' names are fixed and the whole can be moved.
include(CMakePackageConfigHelpers)

set(programs voltaic-rt)
if(VOLTAIC_COMPILER)
  list(APPEND programs voltaic)
  install(TARGETS voltaic-trainer RUNTIME DESTINATION lib)
endif()
foreach(plugin voltaic-mpi voltaic-onednn)
  if(TARGET ${plugin})
    set_target_properties(${plugin} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    install(TARGETS ${plugin} LIBRARY DESTINATION lib)
  endif()
endforeach()
set_target_properties(${programs} PROPERTIES
  INSTALL_RPATH $ORIGIN/../lib INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ${programs} RUNTIME DESTINATION bin)

install(TARGETS libvoltaic voltaic-volta EXPORT Voltaic
  LIBRARY DESTINATION lib ARCHIVE DESTINATION lib INCLUDES DESTINATION include)
install(FILES runtime/c/voltaic.h DESTINATION include)
install(EXPORT Voltaic NAMESPACE Voltaic:: FILE VoltaicTargets.cmake DESTINATION lib/cmake/Voltaic)
write_basic_package_version_file(VoltaicConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES cmake/VoltaicConfig.cmake ${PROJECT_BINARY_DIR}/VoltaicConfigVersion.cmake
  DESTINATION lib/cmake/Voltaic)
configure_file(cmake/voltaic.pc.in voltaic.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/voltaic.pc DESTINATION lib/pkgconfig)

foreach(program ${programs})
  install(FILES tools/completion/voltaic.bash
    DESTINATION share/bash-completion/completions RENAME ${program})
  install(FILES tools/completion/voltaic.fish
    DESTINATION share/fish/vendor_completions.d RENAME ${program}.fish)
  if(NOT CMAKE_CROSSCOMPILING)
    set(page ${PROJECT_BINARY_DIR}/${program}.1.gz)
    install(CODE "execute_process(COMMAND \"$<TARGET_FILE:${program}>\" --manual COMMAND gzip -9n
      OUTPUT_FILE \"${page}\" COMMAND_ERROR_IS_FATAL ANY)")
    install(FILES ${page} DESTINATION share/man/man1)
  endif()
endforeach()
# Debian's zsh looks only in the second for a package's files.
foreach(folder site-functions vendor-completions)
  install(FILES tools/completion/voltaic.zsh DESTINATION share/zsh/${folder} RENAME _voltaic)
endforeach()

install(FILES README.md LICENSE DESTINATION share/doc/voltaic)
install(DIRECTORY docs examples DESTINATION share/doc/voltaic
  REGEX "/(\\.voltaic|__pycache__|build)$|\\.(so|safetensors)$" EXCLUDE)

set(CPACK_GENERATOR TGZ)
if(EXISTS /etc/debian_version)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_NAME voltaic)
set(CPACK_PACKAGE_FILE_NAME voltaic-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The Voltaic authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "ahead-of-time compiler for training neural networks")
set(CPACK_PACKAGE_DESCRIPTION
  "It turns a model, loss and optimizer into a native library that trains to the\nsame bits on any number of threads, on any processor, and after a resume.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
# They are loaded only to download a dataset.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, libarchive13, libcurl4")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "dataset-fashion-mnist, openmpi-bin")
include(CPack)
