"""Times cuBLAS on square fp32 products, and prints the milliseconds of each form as JSON.

It has a process of its own, so that a fault in the driver costs nothing else.
"""

import ctypes
import json
import random
import statistics
import sys
import time
from array import array
from ctypes import byref, c_float, c_int, c_size_t, c_uint64, c_void_p
from pathlib import Path

from .cases import CONTRACTION_FORMS, CONTRACTION_SIZE

# The mode that keeps fp32 and uses no TF32, and the values of cublasOperation_t.
DEFAULT_MATH = 0
OPERATIONS = {"n": 0, "t": 1}
PRODUCTS_IN_SAMPLE = 10
SAMPLES = 7


def find_library() -> ctypes.CDLL | None:
    """A toolkit's, or else the one that came with PyTorch's wheels."""
    wheels = [folder for entry in sys.path for folder in Path(entry).glob("nvidia/*/lib")]
    for folder in (Path(), Path("/usr/local/cuda/lib64"), *wheels):
        for major in (13, 12):
            try:
                return ctypes.CDLL(str(folder / f"libcublas.so.{major}"))
            except OSError:
                continue
    return None


def call(library: ctypes.CDLL, function: str, *arguments: object) -> None:
    if status := library[function](*arguments):
        sys.exit(f"{function} gave the error {status}")


def enter_context(driver: ctypes.CDLL) -> None:
    device, context = c_int(), c_void_p()
    call(driver, "cuInit", 0)
    call(driver, "cuDeviceGet", byref(device), 0)
    call(driver, "cuDevicePrimaryCtxRetain", byref(context), device)
    call(driver, "cuCtxSetCurrent", context)


def random_matrix(driver: ctypes.CDLL, size: int) -> c_uint64:
    """Not zeros: those draw less power, which lets a card run faster."""
    pattern = array("f", (random.gauss(0, 1) for _ in range(65_537)))
    values = (pattern * (size * size // len(pattern) + 1))[: size * size].tobytes()
    matrix = c_uint64()
    call(driver, "cuMemAlloc_v2", byref(matrix), c_size_t(len(values)))
    call(driver, "cuMemcpyHtoD_v2", matrix, values, c_size_t(len(values)))
    return matrix


def measure(driver: ctypes.CDLL, cublas: ctypes.CDLL, size: int) -> dict[str, float]:
    enter_context(driver)
    handle = c_void_p()
    call(cublas, "cublasCreate_v2", byref(handle))
    call(cublas, "cublasSetMathMode", handle, DEFAULT_MATH)
    a, b, c = (random_matrix(driver, size) for _ in range(3))
    one, zero = byref(c_float(1)), byref(c_float(0))

    def sample(form: str) -> float:
        # cuBLAS stores by columns, so it is asked for the transposed product: the factors swap.
        on_a, on_b = (OPERATIONS[letter] for letter in form)
        arguments = (on_b, on_a, size, size, size, one, b, size, a, size, zero, c, size)
        start = time.perf_counter()
        for _ in range(PRODUCTS_IN_SAMPLE):
            call(cublas, "cublasSgemm_v2", handle, *arguments)
        call(driver, "cuCtxSynchronize")
        return 1e3 * (time.perf_counter() - start) / PRODUCTS_IN_SAMPLE

    # The median leaves out the first sample, in which the kernels are loaded.
    return {
        form: statistics.median(sample(form) for _ in range(SAMPLES)) for form in CONTRACTION_FORMS
    }


def main() -> None:
    cublas = find_library()
    times = cublas and measure(ctypes.CDLL("libcuda.so.1"), cublas, CONTRACTION_SIZE)
    print(json.dumps(times))


if __name__ == "__main__":
    main()
