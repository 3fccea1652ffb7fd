voltaic_test(lang_test SOURCES *.cpp LIBRARIES voltaic_lang)
