#include "runtime/data/Outputs.h"
#include "test/fuzz/ArrayChecks.h"
#include "test/fuzz/MemoryFile.h"
#include "test/runtime/Samples.h"

namespace voltaic::fuzz {

std::vector<std::string> seeds() {
  std::vector<std::string> files;
  for (const rt::Array &array : {rt::Array{{2, 3}, std::vector<float>{1, -2, 0.5, 0, 1e30, 6}},
                                 rt::Array{{}, std::vector<int32_t>{-7}}}) {
    const MemoryFile file;
    rt::writeNpy(file.path, array);
    files.push_back(file.content());
  }
  files.push_back(gzip(files.front()));
  // The types and layouts that we read but never write.
  for (const std::string_view type :
       {"|b1", "|i1", "|u1", "<i2", ">u2", "<u4", "<i8", ">u8", "<f2", ">f4", "<f8"}) {
    const std::string zeros(size_t{6} * (type.back() - '0'), '\0');
    files.push_back(rt::npy(type, "(3, 1, 2L)", zeros, /*columnMajor=*/files.size() % 2 == 0));
  }
  return files;
}

bool accepts(std::string_view bytes) {
  // An IDX file starts so, and has a fuzzer of its own.
  return !bytes.starts_with('\0') && acceptsArray(bytes);
}

} // namespace voltaic::fuzz
