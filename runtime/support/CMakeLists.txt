voltaic_library(voltaic_support voltaic_abi fmt::fmt)
target_link_libraries(voltaic_support PRIVATE OpenSSL::Crypto ${CMAKE_DL_LIBS})
