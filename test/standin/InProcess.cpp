// Does for the program that it is linked into what `with-standin` does for a command.
#include <sanitizer/asan_interface.h>

#include <cstdlib>

// NOLINTNEXTLINE(bugprone-reserved-identifier): the sanitizer looks for this name.
const char *__asan_default_options() { return STANDIN_ASAN_OPTIONS; }

namespace {

/// The loader has read this already, but the compiler reads it again to look for NVRTC.
[[gnu::constructor]] void chooseLibraries() { setenv("LD_LIBRARY_PATH", STANDIN_FOLDER, 1); }

} // namespace
