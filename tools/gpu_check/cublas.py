"""Times NVIDIA's square products, and prints the milliseconds of each form as JSON.

The argument `fp32` selects cuBLAS, and `int8` cuBLASLt. It has a process of its own, so that a
fault in the driver costs nothing else.
"""

import ctypes
import json
import random
import statistics
import sys
import time
from array import array
from collections.abc import Callable
from ctypes import byref, c_char, c_float, c_int, c_int64, c_size_t, c_uint64, c_void_p
from functools import partial
from pathlib import Path
from typing import Any

from .cases import CONTRACTION_FORMS, CONTRACTION_SIZE

# The mode that keeps fp32 and uses no TF32, and the values of cublasOperation_t.
DEFAULT_MATH = 0
OPERATIONS = {"n": 0, "t": 1}
# CUDA_R_8I, CUDA_R_32I and CUBLAS_COMPUTE_32I, and two of cuBLASLt's attributes.
INT8, INT32, COMPUTE_INT32 = 3, 10, 72
TRANSPOSE_A, MAX_WORKSPACE_BYTES = 3, 1
WORKSPACE_BYTES = 32 << 20
# The size of a cublasLtMatmulHeuristicResult_t, which begins with its algorithm.
SUGGESTION_BYTES = 96
MOST_SUGGESTIONS = 8
PRODUCTS_IN_SAMPLE = 10
SAMPLES = 7
# It is prime, so no two rows of a matrix are equal.
PATTERN_LENGTH = 65_537


def find_library(name: str) -> ctypes.CDLL | None:
    """A toolkit's, or else the one that came with PyTorch's wheels."""
    wheels = [folder for entry in sys.path for folder in Path(entry).glob("nvidia/*/lib")]
    for folder in (Path(), Path("/usr/local/cuda/lib64"), *wheels):
        for major in (13, 12):
            try:
                return ctypes.CDLL(str(folder / f"lib{name}.so.{major}"))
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


def allocate(driver: ctypes.CDLL, count: int) -> c_uint64:
    address = c_uint64()
    call(driver, "cuMemAlloc_v2", byref(address), c_size_t(count))
    return address


def random_matrix(driver: ctypes.CDLL, size: int, pattern: "array[Any]") -> c_uint64:
    """Not zeros: those draw less power, which lets a card run faster."""
    values = (pattern * (size * size // len(pattern) + 1))[: size * size].tobytes()
    matrix = allocate(driver, len(values))
    call(driver, "cuMemcpyHtoD_v2", matrix, values, c_size_t(len(values)))
    return matrix


def median_ms(driver: ctypes.CDLL, multiply: Callable[[], None]) -> float:
    def sample() -> float:
        start = time.perf_counter()
        for _ in range(PRODUCTS_IN_SAMPLE):
            multiply()
        call(driver, "cuCtxSynchronize")
        return 1e3 * (time.perf_counter() - start) / PRODUCTS_IN_SAMPLE

    # The median leaves out the first sample, in which the kernels are loaded.
    return statistics.median(sample() for _ in range(SAMPLES))


def measure_fp32(driver: ctypes.CDLL, cublas: ctypes.CDLL, size: int) -> dict[str, float]:
    handle = c_void_p()
    call(cublas, "cublasCreate_v2", byref(handle))
    call(cublas, "cublasSetMathMode", handle, DEFAULT_MATH)
    pattern = array("f", (random.gauss(0, 1) for _ in range(PATTERN_LENGTH)))
    a, b, c = (random_matrix(driver, size, pattern) for _ in range(3))
    one, zero = byref(c_float(1)), byref(c_float(0))

    def multiply(form: str) -> None:
        # cuBLAS stores by columns, so it is asked for the transposed product: the factors swap.
        on_a, on_b = (OPERATIONS[letter] for letter in form)
        arguments = (on_b, on_a, size, size, size, one, b, size, a, size, zero, c, size)
        call(cublas, "cublasSgemm_v2", handle, *arguments)

    return {form: median_ms(driver, partial(multiply, form)) for form in CONTRACTION_FORMS}


def measure_int8(driver: ctypes.CDLL, cublas: ctypes.CDLL, size: int) -> dict[str, float]:
    """Of its fastest algorithm, from integers to int32 sums, with no scales and no quantizing."""

    def create(kind: str, *arguments: object) -> c_void_p:
        created = c_void_p()
        call(cublas, f"cublasLt{kind}Create", byref(created), *arguments)
        return created

    def set_attribute(kind: str, owner: c_void_p, name: int, value: c_int | c_size_t) -> None:
        length = c_size_t(ctypes.sizeof(value))
        call(cublas, f"cublasLt{kind}SetAttribute", owner, name, byref(value), length)

    handle, preference = create(""), create("MatmulPreference")
    set_attribute("MatmulPreference", preference, MAX_WORKSPACE_BYTES, c_size_t(WORKSPACE_BYTES))
    # Its tensor-core kernels need both factors contiguous along the sum, whatever our form.
    product = create("MatmulDesc", COMPUTE_INT32, INT32)
    set_attribute("MatmulDesc", product, TRANSPOSE_A, c_int(OPERATIONS["t"]))
    square = (c_uint64(size), c_uint64(size), c_int64(size))
    factor, result = (create("MatrixLayout", element, *square) for element in (INT8, INT32))
    suggestions, count = (c_char * SUGGESTION_BYTES * MOST_SUGGESTIONS)(), c_int()
    problem = (handle, product, factor, factor, result, result, preference)
    call(
        cublas,
        "cublasLtMatmulAlgoGetHeuristic",
        *problem,
        len(suggestions),
        suggestions,
        byref(count),
    )
    if not count.value:
        sys.exit("cuBLASLt has no algorithm for int8 on this card")

    # Our blocks' integers have about this spread.
    pattern = array("b", (round(random.triangular(-100, 100)) for _ in range(PATTERN_LENGTH)))
    a, b = (random_matrix(driver, size, pattern) for _ in range(2))
    c = allocate(driver, 4 * size * size)
    operands = (byref(c_int(1)), a, factor, b, factor, byref(c_int(0)), c, result, c, result)
    workspace = (allocate(driver, WORKSPACE_BYTES), c_size_t(WORKSPACE_BYTES))

    def multiply(algorithm: object) -> None:
        call(cublas, "cublasLtMatmul", handle, product, *operands, algorithm, *workspace, None)

    ms = min(median_ms(driver, partial(multiply, it)) for it in suggestions[: count.value])
    return dict.fromkeys(CONTRACTION_FORMS, ms)


def main() -> None:
    name, measure = {"fp32": ("cublas", measure_fp32), "int8": ("cublasLt", measure_int8)}[
        sys.argv[1]
    ]
    times = None
    if library := find_library(name):
        driver = ctypes.CDLL("libcuda.so.1")
        enter_context(driver)
        times = measure(driver, library, CONTRACTION_SIZE)
    print(json.dumps(times))


if __name__ == "__main__":
    main()
