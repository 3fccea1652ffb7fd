set(template_file ${CMAKE_CURRENT_SOURCE_DIR}/template.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${template_file})
file(READ ${template_file} python_template)
configure_file(Template.h.in ${PROJECT_BINARY_DIR}/generated/compiler/export/Template.h @ONLY)

voltaic_compiler_library(voltaic_export voltaic_autograd voltaic_transforms)
