# Only its header: the library is loaded when a dataset is downloaded.
find_path(CURL_HEADER_FOLDER curl/curl.h REQUIRED)

voltaic_library(voltaic_data voltaic_exec)
target_link_libraries(voltaic_data PRIVATE OpenSSL::Crypto ${XXHASH_LIBRARY})
target_include_directories(voltaic_data SYSTEM PRIVATE ${CURL_HEADER_FOLDER})
