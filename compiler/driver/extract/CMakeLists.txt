file(GLOB parts CONFIGURE_DEPENDS parts/*.vt)
voltaic_embed(Parts.h voltaic::extract::parts ${parts})

voltaic_library(voltaic_extract voltaic_lang voltaic_runtime)
target_compile_options(voltaic_extract PRIVATE -O0)
