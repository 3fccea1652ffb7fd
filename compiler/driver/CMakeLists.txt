add_subdirectory(extract)
