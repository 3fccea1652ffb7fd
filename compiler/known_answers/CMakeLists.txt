set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS KnownAnswers.mlir)
file(READ KnownAnswers.mlir known_answer_source)
configure_file(KnownAnswerSource.cpp.in KnownAnswerSource.cpp @ONLY)

voltaic_compiler_library(voltaic_known_answers
  voltaic_known_answers_schema voltaic_pipeline voltaic_reference)
target_sources(voltaic_known_answers PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/KnownAnswerSource.cpp)
