// The program that a GPU must get right before the runtime uses it. Every library with GPU code
// carries a copy, since where it runs there may be no compiler and no NVRTC.
#pragma once

#include <llvm/Support/Error.h>

#include <string>

namespace voltaic::pipeline {

/// The text of KnownAnswers.mlir.
std::string_view knownAnswerSource();

/// What a manifest's `known_answers` holds: the program's PTX for `architecture`, its inputs, and
/// the digests of what the reference interpreter gives.
llvm::Expected<std::string> compileKnownAnswers(int architecture,
                                                std::string_view source = knownAnswerSource());

} // namespace voltaic::pipeline
