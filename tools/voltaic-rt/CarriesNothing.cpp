#include "tools/voltaic-rt/Carried.h"

std::filesystem::path voltaic::rt::carriedArtifact() { return {}; }
