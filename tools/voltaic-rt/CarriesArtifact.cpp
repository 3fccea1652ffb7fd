// Replaces CarriesNothing.cpp in the program that `compile --exe` copies.
#include "runtime/abi/Appended.h"
#include "runtime/support/Error.h"
#include "runtime/support/File.h"
#include "tools/voltaic-rt/Carried.h"

namespace voltaic::rt {

/// This is never called. With `fail` below, it links in all of fmt that the runtime needs.
void printForTheLinker(std::FILE *file) {
  fmt::print("");
  fmt::print(file, "");
}

std::filesystem::path carriedArtifact() {
  std::error_code absent;
  std::filesystem::path self = std::filesystem::read_symlink("/proc/self/exe", absent);
  if (absent)
    fail("this program reads its model through /proc, which is not mounted");
  if (!appendedArtifact(readFile(self)))
    fail("{} has no model at its end, so it was stripped or cut short; make it again with "
         "`voltaic compile --exe`",
         self.string());
  return self;
}

} // namespace voltaic::rt
