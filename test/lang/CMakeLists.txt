voltaic_test(lang_test
  SOURCES DiagnosticsTest.cpp NameCheckTest.cpp ParserTest.cpp RobustnessTest.cpp
  LIBRARIES voltaic_lang)
