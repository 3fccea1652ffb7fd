#include "tools/voltaic/Lineage.h"

namespace voltaic::driver {

using frontend::LoweredProgram;

Lineage::Sources Lineage::sourcesOf(const LoweredProgram &lowered) const {
  Sources sources;
  for (const auto &[name, identity] : lowered.identities)
    if (const auto found = weights.find(identity); found != weights.end())
      sources[name] = found->second;
  return sources;
}

void Lineage::train(const LoweredProgram &lowered) {
  for (const auto &[name, identity] : lowered.identities)
    weights[identity] = {lowered.trainIndex, name};
}

void Lineage::save(const LoweredProgram &lowered, const std::string &path) {
  files[std::filesystem::weakly_canonical(std::filesystem::absolute(path))] = sourcesOf(lowered);
}

void Lineage::load(const LoweredProgram &lowered, const std::string &path) {
  const Sources &saved = files[std::filesystem::weakly_canonical(std::filesystem::absolute(path))];
  for (const auto &[name, identity] : lowered.identities) {
    weights.erase(identity);
    if (const auto found = saved.find(name); found != saved.end())
      weights[identity] = found->second;
  }
}

} // namespace voltaic::driver
