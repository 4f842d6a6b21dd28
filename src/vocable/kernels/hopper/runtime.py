"""Compiling CUDA C++ with the NVRTC that PyTorch brings, and starting its kernels."""

import ctypes
import hashlib
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from cuda.bindings import driver, nvrtc
from torch import Tensor
from triton.runtime.cache import get_cache_manager

from vocable.kernels.fallback import KernelError
from vocable.kernels.hopper import products

LINE_VALUES = 64  # in a row of a swizzled tile
_FOLDER = Path(__file__).parent
_OPTIONS = "--gpu-architecture=sm_90a", "--std=c++17", "--ptxas-options=--verbose"
_Attribute = driver.CUlaunchAttributeID

_pool = ThreadPoolExecutor(thread_name_prefix="vocable-nvrtc")
_thread = threading.local()


class Kernel(NamedTuple):
    """The function `name` in `name`.cu, with the macros that it is compiled under."""

    name: str
    macros: tuple[tuple[str, int], ...]

    @classmethod
    def of(cls, name: str, dtype: torch.dtype, **macros: int) -> "Kernel":
        named = {"BF16": dtype == torch.bfloat16, **macros}
        return cls(name, tuple((key, int(value)) for key, value in named.items()))


class Compiled(NamedTuple):
    """A kernel's machine code, with the assembler's report of its registers and spills."""

    cubin: bytes
    report: str


class TensorMap(NamedTuple):
    """The copy engine's view of a 16-bit matrix, in swizzled tiles of 64 columns.

    What lies outside the matrix is read as zeros, and is not written.
    """

    matrix: Tensor
    tile_rows: int


Argument = Tensor | TensorMap | int | float | None  # a pointer, a map, an int, a float, null


def _call(function: Any, *args: Any) -> Any:
    try:
        status, *results = function(*args)
    except RuntimeError as error:  # the library is missing
        raise KernelError(str(error)) from error
    if status:
        raise KernelError(f"{function.__name__}: {status.name}")
    return results[0] if len(results) == 1 else results


def build(kernel: Kernel) -> Compiled:
    """This needs no GPU."""
    source, headers = (_FOLDER / f"{kernel.name}.cu").read_bytes(), _headers()
    options = [o.encode() for o in (*_OPTIONS, *(f"-D{k}={v}" for k, v in kernel.macros))]
    identity = repr((source, headers, options, _call(nvrtc.nvrtcVersion)))
    kept = get_cache_manager(hashlib.sha256(identity.encode()).hexdigest())
    names = f"{kernel.name}.cubin", f"{kernel.name}.log"
    if (cubin_path := kept.get_file(names[0])) and (log_path := kept.get_file(names[1])):
        return Compiled(Path(cubin_path).read_bytes(), Path(log_path).read_text(encoding="utf-8"))
    included = len(headers), [*headers.values()], [*headers]
    program = _call(nvrtc.nvrtcCreateProgram, source, f"{kernel.name}.cu".encode(), *included)
    try:
        (failed,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        _call(
            nvrtc.nvrtcGetProgramLog, program, log := _blank(nvrtc.nvrtcGetProgramLogSize, program)
        )
        if failed:
            raise KernelError(log.decode().strip("\0\n"))
        _call(nvrtc.nvrtcGetCUBIN, program, cubin := _blank(nvrtc.nvrtcGetCUBINSize, program))
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    for name, content in zip(names, (cubin, log), strict=True):
        kept.put(bytes(content), name)
    return Compiled(bytes(cubin), log.decode())


def _headers() -> dict[bytes, bytes]:
    written = {path.name.encode(): path.read_bytes() for path in sorted(_FOLDER.glob("*.cuh"))}
    return written | {b"products.cuh": products.header().encode()}


def _blank(size_of: Any, program: Any) -> bytearray:
    return bytearray(_call(size_of, program))


@cache
def _building(kernel: Kernel) -> Future[Compiled]:
    return _pool.submit(build, kernel)


@contextmanager
def compiling_only() -> Iterator[None]:
    """On this thread, `launch` only starts to compile its kernel."""
    _thread.compiles_only = True
    try:
        yield
    finally:
        _thread.compiles_only = False


def compiles_only() -> bool:
    return getattr(_thread, "compiles_only", False)


@cache
def _load(kernel: Kernel, device_index: int, shared_bytes: int) -> Any:
    module = _call(driver.cuModuleLoadData, _building(kernel).result().cubin)
    function = _call(driver.cuModuleGetFunction, module, kernel.name.encode())
    most = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    _call(driver.cuFuncSetAttribute, function, most, shared_bytes)
    return function


def _encode(matrix: Tensor, tile_rows: int) -> Any:
    (num_rows, width), long, short = matrix.shape, driver.cuuint64_t, driver.cuuint32_t
    return _call(
        driver.cuTensorMapEncodeTiled,
        *(driver.CUtensorMapDataType.CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, matrix.data_ptr()),
        *([long(width), long(num_rows)], [long(matrix.stride(0) * matrix.itemsize)]),
        *([short(LINE_VALUES), short(tile_rows)], [short(1), short(1)]),
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        driver.CUtensorMapSwizzle.CU_TENSOR_MAP_SWIZZLE_128B,
        driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )


def _as_c(argument: Argument) -> Any:
    if isinstance(argument, TensorMap):
        encoded = _encode(*argument)
        return ctypes.create_string_buffer(ctypes.string_at(encoded.getPtr(), 128), 128)
    if isinstance(argument, int | float):
        return ctypes.c_int(argument) if isinstance(argument, int) else ctypes.c_float(argument)
    return ctypes.c_void_p(None if argument is None else argument.data_ptr())


def _switched_on(name: Any, field: str) -> Any:
    attribute = driver.CUlaunchAttribute()
    attribute.id = name
    setattr(attribute.value, field, 1)
    return attribute


def launch(
    kernel: Kernel,
    blocks: int,
    threads: int,
    shared_bytes: int,
    args: Sequence[Argument],
    *,
    cooperative: bool = False,
) -> None:
    """Start a kernel on the current stream, or raise `KernelError`.

    Unless all its blocks must run together, it may begin before its predecessor ends, and so must
    call `await_inputs`.
    """
    _building(kernel)
    if compiles_only():
        return
    stream = torch.cuda.current_stream()
    if not int(_call(driver.cuCtxGetCurrent)):  # a new thread has none until it uses the card
        _call(driver.cuCtxSetCurrent, _call(driver.cuDevicePrimaryCtxRetain, stream.device_index))
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = blocks, 1, 1
    config.blockDimX, config.blockDimY, config.blockDimZ = threads, 1, 1
    config.sharedMemBytes, config.hStream, config.numAttrs = shared_bytes, stream.cuda_stream, 1
    config.attrs = [
        _switched_on(_Attribute.CU_LAUNCH_ATTRIBUTE_COOPERATIVE, "cooperative")
        if cooperative
        else _switched_on(
            _Attribute.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
            "programmaticStreamSerializationAllowed",
        )
    ]
    values = [_as_c(argument) for argument in args]
    addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
    function = _load(kernel, stream.device_index, shared_bytes)
    _call(driver.cuLaunchKernelEx, config, function, ctypes.addressof(addresses), 0)


def noise(like: Tensor, num_rows: int) -> Tensor:
    """Seeded rows for a probe, of the same width, type and device."""
    random = torch.Generator(like.device).manual_seed(num_rows)
    return like.new_empty(num_rows, like.shape[1]).normal_(generator=random)
