#include "test/standin/Ptx.h"

#include <fmt/core.h>

#include <charconv>

namespace voltaic::standin {
namespace {

constexpr std::string_view kHeader = "// Not PTX, but CUDA C++ for the stand-in driver.\n"
                                     ".version 9.0\n"
                                     ".target sm_";

} // namespace

std::string Ptx::print() const { return fmt::format("{}{}\n{}", kHeader, architecture, source); }

std::optional<Ptx> Ptx::parse(std::string_view text) {
  if (!text.starts_with(kHeader))
    return std::nullopt;
  Ptx ptx;
  const auto [end, error] =
      std::from_chars(text.begin() + kHeader.size(), text.end(), ptx.architecture);
  if (error != std::errc() || end == text.end() || *end != '\n')
    return std::nullopt;
  ptx.source = {end + 1, text.end()};
  return ptx;
}

} // namespace voltaic::standin
