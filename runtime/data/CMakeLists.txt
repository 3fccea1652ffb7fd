# Only its header: the library is loaded when a dataset is downloaded.
find_path(CURL_HEADER_FOLDER curl/curl.h REQUIRED)

voltaic_library(voltaic_data voltaic_exec voltaic_formats)
target_include_directories(voltaic_data SYSTEM PRIVATE ${CURL_HEADER_FOLDER})
