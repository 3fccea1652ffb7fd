// The properties that each kind of block has, and what people write in their place.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace voltaic::lang {

/// The properties of a `dataset`, `model` or `train` block. Any other word has none.
const std::vector<std::string> &propertiesOf(std::string_view block);

/// The property that other trainers call `word`, such as `lr` for `learning_rate`, or else `word`.
std::string propertyMeantBy(std::string_view word);

} // namespace voltaic::lang
