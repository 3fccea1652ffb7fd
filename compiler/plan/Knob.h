#pragma once
#include <cstdlib>
#define KNOB(name, otherwise) (getenv("K_" #name) ? atol(getenv("K_" #name)) : (otherwise))
