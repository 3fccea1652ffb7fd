// JSON Lines: an object on each line, with a sequence and its targets among its keys.
#pragma once

#include "runtime/data/SequenceFile.h"

namespace voltaic::rt {

/// See `readSequenceFile`.
SequenceFile readJsonLines(const std::filesystem::path &file, const schema::EncodingT &encoding,
                           const schema::DatasetT *dataset, Tokenizing tokenizing);

} // namespace voltaic::rt
