#include "runtime/support/Buffer.h"
#include "runtime/support/Threefry.h"
#include "test/runtime/Fixture.h"

namespace voltaic::rt {
namespace {

TEST(Threefry, GivesTheKnownAnswers) {
  EXPECT_EQ(threefry({0, 0}, {0, 0}), (Key{0x6b200159, 0x99ba4efe}));
  EXPECT_EQ(threefry({~0U, ~0U}, {~0U, ~0U}), (Key{0x1cb996fc, 0xbb002be7}));
  EXPECT_EQ(threefry({0x13198a2e, 0x03707344}, {0x243f6a88, 0x85a308d3}),
            (Key{0xc4923a9c, 0x483df7a0}));
}

TEST(Threefry, SplitsAsJaxDoes) {
  EXPECT_EQ(split(keyFromSeed(42), 0), (Key{1832780943, 270669613}));
  EXPECT_EQ(split(keyFromSeed(42), 1), (Key{64467757, 2916123636}));
}

TEST(Buffer, IsZeroedAndAligned) {
  for (size_t bytes : {0, 1, 4097, 3 << 20}) {
    const Buffer buffer(bytes);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.data()) % (bytes > 1 << 20 ? 2 << 20 : 64), 0U);
    EXPECT_EQ(std::count(buffer.data<char>(), buffer.data<char>() + bytes, 0), int64_t(bytes));
  }
  EXPECT_FAILS(const Buffer buffer(size_t{1} << 60), "out of memory");
}

using Files = InScratchFolder;

TEST_F(Files, AnUnfinishedWriteLeavesTheOldContent) {
  writeFile("a", "old");
  AtomicFile("a").write("new");
  EXPECT_EQ(readFile("a"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator("."), {}), 1);
  EXPECT_FAILS(writeFile("absent/a", ""), "cannot write absent/a: No such file");
}

} // namespace
} // namespace voltaic::rt
