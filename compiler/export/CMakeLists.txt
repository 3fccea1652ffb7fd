voltaic_embed(Embedded.h voltaic::embedded skeleton.py)

voltaic_compiler_library(voltaic_export voltaic_autograd voltaic_transforms)
