"""Installs NVRTC, its header and ptxas in the user's cache. `tools/setup` runs it.

They come from NVIDIA's wheels, which serve every distribution. Without `--always`, nothing is
installed on a machine that has no GPU. `--print-driver` only prints its driver's major version.
"""

import ctypes
import os
import shutil
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

Version = tuple[int, int]

# A driver cannot read the PTX of an NVRTC that is newer than itself. Newest first.
RELEASES: dict[Version, list[str]] = {
    (13, 0): ["nvidia-cuda-nvrtc==13.0.88", "nvidia-cuda-nvcc==13.0.88"],
    (12, 8): ["nvidia-cuda-nvrtc-cu12==12.8.93", "nvidia-cuda-nvcc-cu12==12.8.93"],
    (12, 0): ["nvidia-cuda-nvrtc-cu12==12.0.140", "nvidia-cuda-nvcc-cu12==12.0.140"],
}
WANTED = ["lib/libnvrtc.so.*", "lib/libnvrtc-builtins.so.*", "include/nvrtc.h", "bin/ptxas"]
HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "voltaic/cuda"


def driver_version() -> Version | None:
    """The newest CUDA that the driver runs, if it has a GPU."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version = ctypes.c_int()
    if driver.cuInit(0) != 0 or driver.cuDriverGetVersion(ctypes.byref(version)) != 0:
        return None
    return version.value // 1000, version.value % 1000 // 10


def lacks_driver_in_container(root: Path) -> bool:
    """Whether this is a container that sees an NVIDIA card, but has no driver to reach it with."""
    is_container = any((root / mark).exists() for mark in ("run/.containerenv", ".dockerenv"))
    sees_card = any((root / mark).exists() for mark in ("dev/nvidiactl", "proc/driver/nvidia"))
    # The kernel lists the host's cards in any container. Class 0x03 is that of displays.
    sees_card |= any(
        (device / "vendor").read_text().strip() == "0x10de"
        and (device / "class").read_text().startswith("0x03")
        for device in root.glob("sys/bus/pci/devices/*")
    )
    if not (is_container and sees_card):
        return False
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return True
    return False


def nvrtc_version(folders: list[Path]) -> Version | None:
    """That of the first NVRTC in `folders`, where an empty path stands for the loader's search."""
    for file in (folder / f"libnvrtc.so.{major}" for folder in folders for major in (13, 12)):
        try:
            nvrtc = ctypes.CDLL(str(file))
        except OSError:
            # The compiler, too, stops at a damaged one.
            if file.is_absolute() and file.exists():
                return None
            continue
        major, minor = ctypes.c_int(), ctypes.c_int()
        nvrtc.nvrtcVersion(ctypes.byref(major), ctypes.byref(minor))
        return major.value, minor.value
    return None


def has_toolkit(driver: Version | None) -> bool:
    """Whether the NVRTC that the compiler will find suits the driver, and ptxas is there too."""
    homes = [HOME, Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda"), Path("/usr/local/cuda")]
    version = nvrtc_version([HOME / "lib", Path(), *(home / "lib64" for home in homes[1:])])
    has_ptxas = shutil.which("ptxas") or any((home / "bin/ptxas").exists() for home in homes)
    return bool(version and has_ptxas and version <= (driver or version))


def unpack(wheel: Path, target: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        for member in map(Path, archive.namelist()):
            if any(member.match(pattern) for pattern in WANTED):
                file = target / member.parent.name / member.name
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(archive.read(str(member)))
    for program in target.glob("bin/*"):
        program.chmod(0o755)


def install(packages: list[str]) -> bool:
    print(f"Installing {' and '.join(packages)} in {HOME}", file=sys.stderr)
    HOME.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=HOME.parent) as name:
        work = Path(name)
        venv.create(work / "python", with_pip=True)
        pip = [str(work / "python/bin/pip"), "--quiet", "--disable-pip-version-check"]
        download = ["download", "--no-deps", "--only-binary=:all:", "--dest", name, *packages]
        if subprocess.run([*pip, *download]).returncode != 0:
            return False
        for wheel in work.glob("*.whl"):
            unpack(wheel, work / "cuda")
        # The folder appears only once it is whole.
        shutil.rmtree(HOME, ignore_errors=True)
        (work / "cuda").rename(HOME)
    return True


def main(root: Path = Path("/")) -> int:
    asked = "--always" in sys.argv
    driver = driver_version()
    if "--print-driver" in sys.argv:
        if not driver:
            sys.exit("There is no NVIDIA GPU with a working driver.")
        print(driver[0])
        return 0
    if lacks_driver_in_container(root):
        print(
            "This container sees an NVIDIA card, but no driver, so only the CPU can train. Create "
            "the Distrobox with `--nvidia` (or give Docker `--gpus all`), on a host where "
            "`nvidia-smi` shows the card. docs/guide/install.md has the commands.",
            file=sys.stderr,
        )
    if not (asked or driver) or has_toolkit(driver):
        return 0
    if driver and driver < min(RELEASES):
        reason = "the NVIDIA driver is older than CUDA 12; update it"
    elif install(RELEASES[max(release for release in RELEASES if release <= (driver or release))]):
        return 0
    else:
        reason = "NVRTC could not be downloaded"
    print(f"Voltaic cannot compile for a GPU: {reason}.", file=sys.stderr)
    # Whoever did not ask can still work on the CPU.
    return 1 if asked else 0


if __name__ == "__main__":
    sys.exit(main())
