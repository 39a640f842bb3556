"""Turn CUDA source into a fat binary: a cubin for each SM, and PTX for later ones."""

import ctypes
import subprocess
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from ctypes import byref, c_char_p, c_size_t, c_void_p
from functools import cache
from pathlib import Path

from crosskern.build.cuda_toolkit import Nvrtc, Toolkit
from crosskern.errors import BuildFailed
from crosskern.progress import log

_COMMON = ("-std=c++17", "-lineinfo")
_UNCOMPRESSED = "-compress=false"  # older drivers cannot unpack what newer tools pack


class Rejected(Exception):
    """The compiler refused the source. The argument is its log."""


def make_fatbin(toolkit: Toolkit, text: str, options: Sequence[str], sms: Sequence[int]) -> bytes:
    sms = sorted(set(sms))
    if any(option.lstrip("-").startswith("std") for option in options):
        options = [*_COMMON[1:], *options]
    else:
        options = [*_COMMON, *options]
    if toolkit.nvrtc:
        includes = [f"-I{folder}" for folder in toolkit.include_folders]
        return _with_nvrtc(toolkit.nvrtc, text, ["-default-device", *options, *includes], sms)
    assert toolkit.nvcc
    return _with_nvcc(toolkit.nvcc, text, options, sms)


def _with_nvcc(nvcc: Path, text: str, options: Sequence[str], sms: Sequence[int]) -> bytes:
    targets = [f"-gencode=arch=compute_{sm},code=sm_{sm}" for sm in sms]
    targets.append(f"-gencode=arch=compute_{sms[-1]},code=compute_{sms[-1]}")
    command = [str(nvcc), "-fatbin", "--threads=0", f"-Xfatbin={_UNCOMPRESSED}", *targets, *options]
    log.debug("%s", " ".join(command))
    with tempfile.TemporaryDirectory() as folder:
        source, image = Path(folder, "kernel.cu"), Path(folder, "kernel.fatbin")
        source.write_text(text, encoding="utf-8")
        done = subprocess.run(
            [*command, source, "-o", image], capture_output=True, text=True, errors="replace"
        )
        if done.returncode:
            raise Rejected(done.stdout + done.stderr)
        return image.read_bytes()


def _with_nvrtc(paths: Nvrtc, text: str, options: Sequence[str], sms: Sequence[int]) -> bytes:
    _load(paths.builtins)  # NVRTC asks for it by name alone
    nvrtc = _load(paths.compiler)
    log.debug("%s %s", paths.compiler, " ".join(options))
    with ThreadPoolExecutor() as pool:
        built = list(pool.map(lambda sm: _compile(nvrtc, text, [f"-arch=sm_{sm}", *options]), sms))
    cubins = {sm: cubin for sm, (cubin, _) in zip(sms, built, strict=True)}
    return _pack(_load(paths.packer), cubins, ptx=built[-1][1])


def _compile(nvrtc: ctypes.CDLL, text: str, options: Sequence[str]) -> tuple[bytes, bytes]:
    """The cubin and the PTX."""
    program = c_void_p()
    _call(nvrtc, "nvrtcCreateProgram", byref(program), text.encode(), b"kernel.cu", 0, None, None)
    try:
        if nvrtc.nvrtcCompileProgram(program, len(options), _strings(options)):
            output = _fetch(nvrtc, "nvrtcGetProgramLogSize", "nvrtcGetProgramLog", program)
            raise Rejected(output.rstrip(b"\0").decode(errors="replace"))
        cubin = _fetch(nvrtc, "nvrtcGetCUBINSize", "nvrtcGetCUBIN", program)
        return cubin, _fetch(nvrtc, "nvrtcGetPTXSize", "nvrtcGetPTX", program)
    finally:
        nvrtc.nvrtcDestroyProgram(byref(program))


def _pack(packer: ctypes.CDLL, cubins: dict[int, bytes], ptx: bytes) -> bytes:
    fatbin = c_void_p()
    _call(packer, "nvFatbinCreate", byref(fatbin), _strings([_UNCOMPRESSED]), c_size_t(1))
    try:
        for sm, cubin in cubins.items():
            _call(packer, "nvFatbinAddCubin", fatbin, cubin, c_size_t(len(cubin)), b"%d" % sm, None)
        newest = b"%d" % max(cubins)
        _call(packer, "nvFatbinAddPTX", fatbin, ptx, c_size_t(len(ptx)), newest, None, None)
        return _fetch(packer, "nvFatbinSize", "nvFatbinGet", fatbin)
    finally:
        packer.nvFatbinDestroy(byref(fatbin))


@cache
def _load(path: Path) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(str(path))
    except OSError as error:
        raise BuildFailed(f"cannot load the CUDA compiler: {error}", "install it again") from None


def _call(library: ctypes.CDLL, function: str, *arguments: object) -> None:
    if status := library[function](*arguments):
        raise BuildFailed(f"the CUDA compiler failed: {function} returned {status}")


def _fetch(library: ctypes.CDLL, measure: str, get: str, handle: c_void_p) -> bytes:
    size = c_size_t()
    _call(library, measure, handle, byref(size))
    content = ctypes.create_string_buffer(size.value)
    _call(library, get, handle, content)
    return content.raw


def _strings(texts: Sequence[str]) -> "ctypes.Array[c_char_p]":
    return (c_char_p * len(texts))(*(text.encode() for text in texts))
