# cmake -DFOLDER=lang/std -DOUTPUT=StdLibrary.cpp -P EmbedStd.cmake
file(GLOB names RELATIVE ${FOLDER} ${FOLDER}/*.vt)
set(entries "")
foreach(name IN LISTS names)
  file(READ ${FOLDER}/${name} text)
  string(APPEND entries "      {\"std/${name}\", R\"voltaic_std(${text})voltaic_std\"},\n")
endforeach()
file(WRITE ${OUTPUT} "// Generated from lang/std by EmbedStd.cmake.
#include \"lang/StdLibrary.h\"

#include <vector>

std::span<const voltaic::lang::StdFile> voltaic::lang::stdLibrary() {
  static const std::vector<StdFile> files{
${entries}  };
  return files;
}
")
