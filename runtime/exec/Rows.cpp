#include "runtime/exec/Rows.h"

#include <numeric>

#if defined(__x86_64__)
#define VOLTAIC_VECTORIZED __attribute__((target_clones("avx2", "default")))
#else
#define VOLTAIC_VECTORIZED
#endif

namespace voltaic::rt {
namespace {

using schema::Role;

constexpr size_t kCacheLine = 64;

/// This divides, as NumPy and PyTorch do. Multiplying by 1/255 would give other bits.
VOLTAIC_VECTORIZED void scalePixels(const uint8_t *__restrict from, size_t count,
                                    float *__restrict to) {
  for (size_t index = 0; index < count; ++index)
    to[index] = static_cast<float>(from[index]) / 255.0F;
}

template <typename Stored, typename Element>
void convertRow(const Stored *from, size_t count, Element *to, bool isPixels) {
  if constexpr (std::is_same_v<Stored, uint8_t> && std::is_same_v<Element, float>)
    if (isPixels)
      return scalePixels(from, count, to);
  std::transform(from, from + count, to, [](Stored value) { return static_cast<Element>(value); });
}

/// The hardware prefetcher cannot guess a shuffled row, but takes over after its first lines.
void prefetch(const void *row, size_t bytes) {
  for (size_t offset = 0; offset < std::min(bytes, 16 * kCacheLine); offset += kCacheLine)
    __builtin_prefetch(static_cast<const char *>(row) + offset);
}

bool consecutive(Members members) {
  return std::ranges::adjacent_find(
             members, [](uint32_t row, uint32_t next) { return next != row + 1; }) == members.end();
}

template <typename Element, typename Stored>
void gather(Call &call, size_t port, const Feed &feed, const std::vector<Stored> &stored,
            Members members) {
  const std::span<Element> batch = call.input<Element>(port);
  const size_t stride = feed.array->rowWidth();
  const size_t width = stride * feed.length;
  const size_t capacity = call.entry().inputs[port]->shape[0];
  if (members.size() > capacity)
    failDataMismatch(call.entry());
  std::ranges::fill(batch.subspan(members.size() * width), Element{0});

  const auto startOf = [&](size_t row) { return (members[row] + feed.offset) * stride; };
  if (feed.array->reader) {
    std::vector<Stored> values(width);
    for (size_t row = 0; row < members.size(); ++row) {
      feed.array->copy(startOf(row), width, values.data());
      convertRow(values.data(), width, &batch[row * width], feed.array->isPixels);
    }
    return;
  }

  const auto rowAt = [&](size_t row) { return &stored[startOf(row)]; };
  if (std::is_same_v<Element, Stored> && feed.length == 1 && members.size() == capacity &&
      consecutive(members)) {
    call.borrow(port, rowAt(0));
    return;
  }
  constexpr size_t kRowsAhead = 2;
  for (size_t row = 0; row < members.size(); ++row) {
    if (row + kRowsAhead < members.size())
      prefetch(rowAt(row + kRowsAhead), width * sizeof(Stored));
    convertRow(rowAt(row), width, &batch[row * width], feed.array->isPixels);
  }
}

void bindPort(Call &call, size_t port, const Feed &feed, Members members) {
  std::visit(
      [&](const auto &stored) {
        if (call.entry().inputs[port]->type == schema::DType::F32)
          gather<float>(call, port, feed, stored, members);
        else
          gather<int32_t>(call, port, feed, stored, members);
      },
      feed.array->values);
}

} // namespace

std::string Rows::describeRow(int64_t row) const {
  const std::string place = lines.empty() ? fmt::format("row {} of {}", row + 1, origin)
                                          : fmt::format("{}:{}", origin, lines[row]);
  return inputs.front().length > 1 ? "the window from " + place : place;
}

std::vector<const Feed *> Rows::feeds() const {
  std::vector<const Feed *> all;
  all.reserve(inputs.size() + 1);
  for (const Feed &input : inputs)
    all.push_back(&input);
  if (target.array)
    all.push_back(&target);
  return all;
}

Split wholeOf(Rows rows) {
  std::vector<uint32_t> members(rows.count());
  std::iota(members.begin(), members.end(), 0);
  return {std::make_shared<Rows>(std::move(rows)), std::move(members)};
}

int64_t batchCapacity(const Call &call) {
  for (const auto &port : call.entry().inputs)
    if (schema::isBatch(port->role) && !port->shape.empty())
      return port->shape[0];
  fail("the artifact's `{}` entry takes no rows", call.entry().name);
}

void failDataMismatch(const schema::EntryT &entry) {
  fail("the data does not fit the artifact's `{}` entry", entry.name);
}

void forEachFeed(const schema::EntryT &entry, const Rows &rows,
                 const std::function<void(size_t, const Feed &)> &visit) {
  size_t input = 0;
  for (size_t index = 0; index < entry.inputs.size(); ++index) {
    const schema::PortT &port = *entry.inputs[index];
    if (!schema::isBatch(port.role))
      continue;
    const Feed &feed = port.role == Role::Input ? rows.inputs.at(input++) : rows.target;
    if (port.shape.empty() ||
        elementCount(port.shape) != port.shape[0] * feed.array->rowWidth() * feed.length ||
        (port.type != schema::DType::F32 && !feed.array->isInteger()))
      failDataMismatch(entry);
    visit(index, feed);
  }
}

void bindBatch(Call &call, const Rows &rows, Members members) {
  // Two references fit in a `std::function` without an allocation.
  forEachFeed(call.entry(), rows, [&call, &members](size_t port, const Feed &feed) {
    bindPort(call, port, feed, members);
  });
  call.set(Role::LiveRows, static_cast<double>(members.size()));
}

void checkIndices(const Call &call, const Rows *rows, Members members) {
  for (size_t port = 0; port < call.entry().outputs.size(); ++port) {
    const schema::PortT &check = *call.entry().outputs[port];
    if (!schema::isCheck(check.role))
      continue;
    const bool byRow = !check.shape.empty();
    for (size_t row = 0; row < (byRow ? members.size() : 1); ++row) {
      if (call.number(port, row) == 0)
        continue;
      std::string message = check.name;
      if (const size_t mark = message.find(schema::kValueMark);
          check.role == Role::BadValue && mark != std::string::npos)
        message.replace(mark, schema::kValueMark.size(),
                        fmt::format("{}", static_cast<float>(call.number(port, row))));
      if (!rows)
        fail("{}", message);
      fail("{}{}: {}", byRow || members.size() == 1 ? "" : "the batch that begins with ",
           rows->describeRow(members[row]), message);
    }
  }
}

} // namespace voltaic::rt
