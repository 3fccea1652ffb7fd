// What the runtime reads about its machine, from a made-up /proc, /sys and /run.
#include "runtime/backends/cuda/Gpu.h"
#include "runtime/support/Cgroup.h"
#include "test/runtime/Fixture.h"

namespace voltaic::rt {
namespace {

class Cgroups : public InScratchFolder {
protected:
  static void limit(const std::string &file, const std::string &value) {
    put("sys/fs/cgroup/" + file, value + "\n");
  }
};

TEST_F(Cgroups, OfVersion2LimitThroughEveryAncestor) {
  put("proc/self/cgroup", "0::/user.slice/job:1.scope/step\n");
  limit("user.slice/memory.max", "3000");
  limit("user.slice/cpu.max", "800000 100000");
  limit("user.slice/job:1.scope/memory.max", "5000");
  limit("user.slice/job:1.scope/cpu.max", "250000 100000");
  limit("user.slice/job:1.scope/step/memory.max", "max");
  limit("user.slice/job:1.scope/step/cpu.max", "max 100000");
  limit("user.slice/other.scope/memory.max", "1");
  limit("step/memory.max", "2");
  EXPECT_EQ(readCgroupLimits(".").memoryBytes, 3000);
  EXPECT_EQ(readCgroupLimits(".").processors, 3);
}

TEST_F(Cgroups, OfVersion1HaveAPathForEachController) {
  put("proc/self/cgroup", "5:cpuset:/other\n4:memory:/slurm/job\n3:cpu,cpuacct:/batch\n0::/\n");
  limit("memory/memory.limit_in_bytes", "9223372036854771712");
  limit("memory/slurm/job/memory.limit_in_bytes", "4096");
  for (const auto &[group, quota] : {std::pair{"", "-1"}, {"batch", "200000"}, {"other", "1"}}) {
    limit(fmt::format("cpu/{}/cpu.cfs_quota_us", group), quota);
    limit(fmt::format("cpu/{}/cpu.cfs_period_us", group), "100000");
  }
  EXPECT_EQ(readCgroupLimits(".").memoryBytes, 4096);
  EXPECT_EQ(readCgroupLimits(".").processors, 2);
}

TEST_F(Cgroups, OfAContainerAreMountedAtTheTop) {
  limit("memory.max", "7000");
  limit("cpu.max", "50000 100000");
  limit("inner/memory.max", "6000");
  for (const char *path : {"/", "/docker/abc"}) {
    put("proc/self/cgroup", fmt::format("0::{}\n", path));
    EXPECT_EQ(readCgroupLimits(".").memoryBytes, 7000) << path;
    EXPECT_EQ(readCgroupLimits(".").processors, 1) << path;
  }
  put("proc/self/cgroup", "0::/docker/abc/inner\n");
  EXPECT_EQ(readCgroupLimits(".").memoryBytes, 6000);
}

TEST_F(Cgroups, MayBeAbsent) {
  EXPECT_EQ(readCgroupLimits(".").memoryBytes, UINT64_MAX);
  EXPECT_EQ(readCgroupLimits(".").processors, INT64_MAX);
}

class MissingDrivers : public InScratchFolder {
protected:
  static void plugIn(const std::string &slot, const char *vendor, const char *kind) {
    put("sys/bus/pci/devices/" + slot + "/vendor", vendor);
    put("sys/bus/pci/devices/" + slot + "/class", kind);
  }
  static std::string remedy() {
    return cuda::explainMissingDriver(".").value_or(cuda::MissingDriver()).remedy;
  }
};

TEST_F(MissingDrivers, NeedNoRemedyWithoutACard) {
  put("run/.containerenv", "");
  plugIn("another-makers-card", "0x8086\n", "0x030000\n");
  plugIn("sound", "0x10de\n", "0x040300\n");
  EXPECT_THAT(remedy(), IsEmpty());
}

TEST_F(MissingDrivers, AreInstalledOnAHostAndPassedIntoAContainer) {
  plugIn("card", "0x10de\n", "0x030200\n");
  EXPECT_THAT(remedy(), HasSubstr("install NVIDIA's driver"));
  for (const char *mark : {"run/.containerenv", ".dockerenv"}) {
    put(mark, "");
    EXPECT_THAT(remedy(), HasSubstr("create the Distrobox with `--nvidia`")) << mark;
    fs::remove(mark);
  }
}

TEST_F(MissingDrivers, ShowInTheDeviceFilesThatAContainerShares) {
  put("run/.containerenv", "");
  put("dev/nvidiactl", "");
  EXPECT_THAT(remedy(), HasSubstr("`--nvidia`"));
}

} // namespace
} // namespace voltaic::rt
