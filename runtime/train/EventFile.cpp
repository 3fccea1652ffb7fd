#include "runtime/train/EventFile.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

namespace voltaic::rt {
namespace {

template <typename T>
std::string bytesOf(T value) {
  return {reinterpret_cast<const char *>(&value), sizeof value};
}

/// As much of the protocol buffer preprocessing as an event needs.
class Message {
public:
  Message &integer(int field, uint64_t value) { return add(field, Wire::Varint, varint(value)); }
  Message &real(int field, float value) { return add(field, Wire::Fixed32, bytesOf(value)); }
  Message &text(int field, const std::string &value) {
    return add(field, Wire::Counted, varint(value.size()) + value);
  }

  std::string bytes;

private:
  enum class Wire { Varint = 0, Counted = 2, Fixed32 = 5 };

  static std::string varint(uint64_t value) {
    std::string digits;
    for (; value >= 0x80; value >>= 7)
      digits += static_cast<char>(value | 0x80);
    return digits + static_cast<char>(value);
  }

  Message &add(int field, Wire wire, const std::string &payload) {
    bytes += varint(field << 3 | static_cast<int>(wire)) + payload;
    return *this;
  }
};

// The field numbers of TensorBoard's `Event`, `Summary` and `Summary.Value`.
constexpr int kEventStep = 2, kEventFileVersion = 3, kEventSummary = 5;
constexpr int kSummaryValue = 1;
constexpr int kValueTag = 1, kValueScalar = 2;

constexpr auto kCrcTable = [] {
  constexpr uint32_t kCastagnoli = 0x82F63B78;
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < table.size(); ++byte) {
    table[byte] = byte;
    for (int bit = 0; bit < 8; ++bit)
      table[byte] = table[byte] >> 1 ^ (table[byte] & 1) * kCastagnoli;
  }
  return table;
}();

/// The bytes and their CRC-32C, masked as TFRecord asks.
std::string withChecksum(const std::string &bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes)
    crc = kCrcTable[(crc ^ byte) & 0xFF] ^ crc >> 8;
  return bytes + bytesOf<uint32_t>(std::rotr(~crc, 15) + 0xA282EAD8);
}

std::string toRecord(const Message &event) {
  return withChecksum(bytesOf<uint64_t>(event.bytes.size())) + withChecksum(event.bytes);
}

std::string toRecord(const LogLine &line) {
  Message summary;
  for (const Metric &metric : line.metrics) {
    // The log cannot tell an infinity from a NaN, and this file is rebuilt from it.
    const float value = std::isfinite(metric.value) ? static_cast<float>(metric.value) : NAN;
    summary.text(
        kSummaryValue,
        Message().text(kValueTag, line.split + "/" + metric.name).real(kValueScalar, value).bytes);
  }
  return toRecord(Message().integer(kEventStep, line.step).text(kEventSummary, summary.bytes));
}

} // namespace

EventFile::EventFile(const std::filesystem::path &path, const std::vector<LogLine> &log)
    : file(path, "ae") {
  std::string wanted = toRecord(Message().text(kEventFileVersion, "brain.Event:2"));
  for (const LogLine &line : log)
    wanted += toRecord(line);
  const std::string present = readFile(path);
  const size_t kept = std::ranges::mismatch(wanted, present).in1 - wanted.begin();
  std::filesystem::resize_file(path, kept);
  file.write(std::string_view(wanted).substr(kept));
  file.flush();
}

void EventFile::append(const LogLine &line) {
  file.write(toRecord(line));
  file.flush();
}

} // namespace voltaic::rt
