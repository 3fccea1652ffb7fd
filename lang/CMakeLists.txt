file(GLOB std_files CONFIGURE_DEPENDS std/*.vt)
set(embedded_std ${CMAKE_CURRENT_BINARY_DIR}/StdLibrary.cpp)
# Rewritten only when the list changes, so that removing a file also embeds the rest afresh.
file(CONFIGURE OUTPUT std_files.txt CONTENT "${std_files}")
add_custom_command(
  OUTPUT ${embedded_std}
  COMMAND ${CMAKE_COMMAND} -DFOLDER=${CMAKE_CURRENT_SOURCE_DIR}/std -DOUTPUT=${embedded_std}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/EmbedStd.cmake
  DEPENDS EmbedStd.cmake ${std_files} ${CMAKE_CURRENT_BINARY_DIR}/std_files.txt
  VERBATIM)

find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
voltaic_library(voltaic_lang fmt::fmt ${UTF8PROC_LIBRARY})
target_sources(voltaic_lang PRIVATE ${embedded_std})
