find_package(PNG REQUIRED)
# Only their headers: the libraries are loaded when a dataset is downloaded and unpacked.
find_path(CURL_HEADER_FOLDER curl/curl.h REQUIRED)
find_path(ARCHIVE_HEADER_FOLDER archive.h REQUIRED)

voltaic_library(voltaic_data voltaic_exec)
target_link_libraries(voltaic_data PRIVATE OpenSSL::Crypto PNG::PNG ${XXHASH_LIBRARY})
target_include_directories(voltaic_data
  SYSTEM PRIVATE ${CURL_HEADER_FOLDER} ${ARCHIVE_HEADER_FOLDER})
