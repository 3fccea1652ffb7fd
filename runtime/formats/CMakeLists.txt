find_package(PNG REQUIRED)
find_library(CSV_LIBRARY csv REQUIRED)
# Only its header: the library is loaded when an archive is unpacked.
find_path(ARCHIVE_HEADER_FOLDER archive.h REQUIRED)

voltaic_schema(voltaic_checkpoint_schema checkpoint.fbs)
voltaic_library(voltaic_formats voltaic_checkpoint_schema voltaic_support)
target_link_libraries(voltaic_formats
  PRIVATE PNG::PNG ZLIB::ZLIB ${CSV_LIBRARY} ${UTF8PROC_LIBRARY} ${XXHASH_LIBRARY})
target_include_directories(voltaic_formats SYSTEM PRIVATE ${ARCHIVE_HEADER_FOLDER})
