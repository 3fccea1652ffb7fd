#include "lang/Source.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <fstream>

namespace voltaic::lang {
namespace {

namespace fs = std::filesystem;

/// Gives one path for all the spellings of a file's path.
fs::path identityOf(const fs::path &path) {
  std::error_code error;
  fs::path canonical = fs::canonical(path, error);
  return error ? path : canonical;
}

} // namespace

SourceFile::SourceFile(std::string name, std::string_view text)
    : name_(std::move(name)), lineStarts_{0} {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark))
    text.remove_prefix(kByteOrderMark.size());
  text_.reserve(text.size());
  for (size_t i = 0; i < text.size(); ++i) {
    if (text.substr(i, 2) == "\r\n")
      continue;
    text_ += text[i] == '\r' ? '\n' : text[i];
    if (text_.back() == '\n')
      lineStarts_.push_back(text_.size());
  }
}

LineColumn SourceFile::locate(uint32_t offset) const {
  auto next = std::upper_bound(lineStarts_.begin(), lineStarts_.end(), offset);
  auto before = std::count_if(text_.begin() + next[-1], text_.begin() + offset, startsCharacter);
  return {static_cast<uint32_t>(next - lineStarts_.begin()), static_cast<uint32_t>(before + 1)};
}

std::string_view SourceFile::line(uint32_t number) const {
  std::string_view rest = std::string_view(text_).substr(lineStarts_.at(number - 1));
  return rest.substr(0, rest.find('\n'));
}

std::string_view Span::text() const {
  return std::string_view(file->text()).substr(begin, end - begin);
}

std::string Span::describe() const {
  LineColumn place = start();
  return fmt::format("{}:{}:{}", file->name(), place.line, place.column);
}

Span Sources::characterAt(std::string_view fileName, LineColumn place) const {
  const auto file = std::ranges::find(files_, fileName, &SourceFile::name);
  if (file == files_.end())
    return {};
  const std::string &text = file->text();
  auto offset = static_cast<uint32_t>(file->line(place.line).data() - text.data());
  for (uint32_t column = 1; column < place.column && offset < text.size();)
    column += startsCharacter(text[++offset]);
  return {&*file, offset, offset + 1};
}

const SourceFile &Sources::add(std::string name, std::string_view text) {
  return files_.emplace_back(std::move(name), text);
}

const SourceFile &Sources::load(const fs::path &path) {
  auto failure = [&](std::string_view cause) {
    return std::runtime_error(fmt::format("cannot read `{}`: {}", path.string(), cause));
  };
  std::ifstream stream(path, std::ios::binary);
  std::string text;
  std::array<char, 1 << 14> chunk{};
  while (stream) {
    stream.read(chunk.data(), chunk.size());
    text.append(chunk.data(), stream.gcount());
    if (text.size() > kMaxFileBytes)
      throw failure(fmt::format("a source file holds at most {} MiB", kMaxFileBytes >> 20));
  }
  if (!stream.eof())
    throw failure(std::strerror(errno));
  return *(loaded_[identityOf(path)] = &add(path.string(), text));
}

const SourceFile &Sources::loadImport(const SourceFile &importer, const std::string &written) {
  for (const Link &link : links_)
    if (link.importer == &importer && link.written == written)
      return *link.file;
  std::error_code ignored;
  const fs::path beside = fs::path(importer.name()).parent_path() / written;
  const fs::path path = fs::exists(beside, ignored) ? beside : fs::path(written);
  const auto known = loaded_.find(identityOf(path));
  const SourceFile &file = known == loaded_.end() ? load(path) : *known->second;
  addLink({&importer, written, &file});
  return file;
}

} // namespace voltaic::lang
