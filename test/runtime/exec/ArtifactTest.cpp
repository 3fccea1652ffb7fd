#include "runtime/backends/Open.h"
#include "test/runtime/Fixture.h"

#include <elf.h>

namespace voltaic::rt {
namespace {

using Loader = InScratchFolder;

TEST_F(Loader, PicksTheFirstVariantThatRunsHere) {
  EXPECT_EQ(Artifact::load(artifactFile()).variant().name, "plain");
  EXPECT_FAILS(Artifact::load(artifactFile(), "future"), "needs a processor with unheard_of");
  EXPECT_FAILS(Artifact::load(artifactFile(), "other"), "has no code for `other`");
}

TEST_F(Loader, RefusesOtherVersions) {
  // A library that is still loaded must not be mistaken for the next.
  const Artifact loaded = Artifact::load(artifactFile());
  EXPECT_FAILS(Artifact::load(artifactFile("other_abi")), "has ABI version 99");
  EXPECT_FAILS(Artifact::load(artifactFile("other_numerics")), "has numerics version 99");
}

TEST_F(Loader, RefusesForeignFiles) {
  EXPECT_FAILS(Artifact::load("absent.so"), "cannot read absent.so: No such file");
  EXPECT_FAILS(Artifact::load("."), "Is a directory");
  EXPECT_FAILS(Artifact::load(put("a.vt", "model a\n")), "a.vt is not a Voltaic artifact");
  EXPECT_FAILS(Artifact::load(artifactFile("foreign")), "is not a Voltaic artifact");

  std::string bytes = readFile(artifactFile());
  bytes[offsetof(Elf64_Ehdr, e_machine)] = static_cast<char>(EM_RISCV);
  EXPECT_FAILS(Artifact::fromBytes(bytes, "x.so"), "compiled for another architecture");
}

TEST_F(Loader, RefusesDamagedFiles) {
  std::string bytes = readFile(artifactFile());
  for (size_t length = 4; length < bytes.size(); length += 37)
    EXPECT_FAILS(Artifact::fromBytes(bytes.substr(0, length), "x.so"), "x.so is cut short");
  bytes[bytes.find("VTMF") - 1] = 0x7F;
  EXPECT_FAILS(Artifact::fromBytes(bytes, "x.so"), "damaged manifest");
}

TEST_F(Loader, RunsAndObservesAnArtifactWhoseFileIsGone) {
  fs::copy(artifactFile(), "copy.so");
  const Artifact artifact = Artifact::load("copy.so");
  fs::resize_file("copy.so", 0);

  const std::unique_ptr<Device> device = openDevice(artifact, 2);
  setWeights(*device, line(2, 3, 1), 0);
  std::vector<std::pair<uint32_t, int64_t>> launches;
  device->observe(
      [&](uint32_t site, const LaunchTime &time) { launches.emplace_back(site, time.tiles); });
  Call infer(artifact, schema::EntryKind::Infer);
  std::ranges::copy(std::array{1.0F, 0.0F, 1.0F, 10.0F}, infer.input<float>(0).begin());
  device->run(infer);
  EXPECT_EQ(infer.number(0, 0), 3);
  EXPECT_EQ(infer.number(0, 1), 33);
  EXPECT_THAT(launches, ElementsAre(std::pair(7U, int64_t{2})));
  EXPECT_FAILS(const Call call(artifact, EntryKind::Generate), "has no `generate` entry");
}

} // namespace
} // namespace voltaic::rt
