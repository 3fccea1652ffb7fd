find_library(CSV_LIBRARY csv REQUIRED)

voltaic_schema(voltaic_checkpoint_schema checkpoint.fbs)
voltaic_library(voltaic_formats voltaic_checkpoint_schema voltaic_support)
target_link_libraries(voltaic_formats
  PRIVATE ZLIB::ZLIB ${CSV_LIBRARY} ${UTF8PROC_LIBRARY} ${XXHASH_LIBRARY})
