// Unpacks a FlatBuffer that comes from a file, and so cannot be trusted.
#pragma once

#include <flatbuffers/minireflect.h>

#include <span>

namespace voltaic::rt {

/// Throwing is the only way to end the walk, which could otherwise take quadratic time.
struct UnsafeBuffer : std::exception {};

/// Checks what the verifier does not: that every number is aligned, and that the parts add up to no
/// more than the whole. Many offsets to one part would each unpack to a copy.
class UnpackAudit : public flatbuffers::IterationVisitor {
public:
  explicit UnpackAudit(size_t bytes) : left(bytes) {}

  void String(const flatbuffers::String *text) override { spend(text->size()); }

  void Element(size_t, flatbuffers::ElementaryType type, const flatbuffers::TypeTable *table,
               const uint8_t *place) override {
    const size_t bytes = flatbuffers::InlineSize(type, table);
    if (type != flatbuffers::ET_SEQUENCE && reinterpret_cast<uintptr_t>(place) % bytes != 0)
      throw UnsafeBuffer();
    spend(bytes);
  }

private:
  void spend(size_t bytes) {
    if (bytes > left)
      throw UnsafeBuffer();
    left -= bytes;
  }

  size_t left;
};

/// Returns a default value if the buffer is damaged.
template <typename Root>
Root::NativeTableType checkedUnpack(std::span<const uint8_t> bytes,
                                    bool (*verify)(flatbuffers::Verifier &)) {
  typename Root::NativeTableType unpacked;
  if (bytes.size() >= FLATBUFFERS_MAX_BUFFER_SIZE)
    return unpacked;
  if (flatbuffers::Verifier verifier(bytes.data(), bytes.size()); !verify(verifier))
    return unpacked;
  try {
    UnpackAudit audit(bytes.size());
    flatbuffers::IterateFlatBuffer(bytes.data(), Root::MiniReflectTypeTable(), &audit);
  } catch (const UnsafeBuffer &) {
    return unpacked;
  }
  flatbuffers::GetRoot<Root>(bytes.data())->UnPackTo(&unpacked);
  return unpacked;
}

} // namespace voltaic::rt
