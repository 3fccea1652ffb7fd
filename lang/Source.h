// Source text, and places in it.
#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace voltaic::lang {

/// False for the later bytes of a UTF-8 character.
constexpr bool startsCharacter(char byte) { return (byte & 0xC0) != 0x80; }

/// Lines and columns count from 1. A column counts characters, not bytes.
struct LineColumn {
  uint32_t line = 0;
  uint32_t column = 0;
};

class SourceFile {
public:
  /// Drops a byte-order mark and turns CRLF and CR into LF.
  SourceFile(std::string name, std::string_view text);
  SourceFile(const SourceFile &) = delete;
  SourceFile &operator=(const SourceFile &) = delete;

  /// The path as the user wrote it, or `std/NAME.vt` for the standard library.
  const std::string &name() const { return name_; }
  const std::string &text() const { return text_; }
  LineColumn locate(uint32_t offset) const;
  /// The text of a line, without its line end.
  std::string_view line(uint32_t number) const;

private:
  std::string name_;
  std::string text_;
  std::vector<uint32_t> lineStarts_;
};

/// The bytes [begin, end) of a file. The default value stands for no place.
struct Span {
  const SourceFile *file = nullptr;
  uint32_t begin = 0;
  uint32_t end = 0;

  explicit operator bool() const { return file != nullptr; }
  bool operator==(const Span &) const = default;

  std::string_view text() const;
  LineColumn start() const { return file->locate(begin); }
  /// Formats the start as `file:line:column`.
  std::string describe() const;
  /// From the start of this span to the end of `last`.
  Span to(Span last) const { return {file, begin, last.end}; }
};

/// Owns the files that spans point into, so it must outlive every AST and diagnostic.
class Sources {
public:
  static constexpr size_t kMaxFileBytes = size_t{16} << 20;

  /// Says that the path `written` in an `import` of `importer` resolves to `file`.
  struct Link {
    const SourceFile *importer;
    std::string written;
    const SourceFile *file;
  };

  const SourceFile &add(std::string name, std::string_view text);
  /// Throws std::runtime_error, with a message for the user, if the file cannot be read.
  const SourceFile &load(const std::filesystem::path &path);
  /// Follows a link, or else makes one to the file beside `importer` or in the working directory.
  /// Every spelling of a path gives the same object. Throws as `load` does.
  const SourceFile &loadImport(const SourceFile &importer, const std::string &written);

  /// Gives an empty span if there is no such file.
  Span characterAt(std::string_view fileName, LineColumn place) const;

  void addLink(Link link) { links_.push_back(std::move(link)); }
  const std::vector<Link> &links() const { return links_; }

private:
  std::deque<SourceFile> files_;
  std::map<std::filesystem::path, const SourceFile *> loaded_;
  std::vector<Link> links_;
};

} // namespace voltaic::lang
