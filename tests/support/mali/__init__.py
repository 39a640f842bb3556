"""A stand-in for libmali, and the ways in which boards have it installed.

install(fresh_board, "buildroot")                           # a healthy RK3288
install(fresh_board, "current", blob("arm", kernel_group=64))
environment(tmp_path)                                       # the same driver on the workstation
"""

import hashlib
import json
import os
import subprocess
from pathlib import Path

from crosskern.places import cache_folder, replacing
from tests.support.emulator import Link

HERE = Path(__file__).parent
BANNER = "arm_release_ver of this libmali is 'r18p0-01rel0', rk_so_ver is '4'."
NATIVE = "native"
COMPILERS = {"arm": "arm-linux-gnueabihf-gcc", "aarch64": "aarch64-linux-gnu-gcc", NATIVE: "gcc"}
_VARIANT = "libmali-midgard-t76x-r18p0-r1p0-gbm.so"


def blob(
    arch=NATIVE,
    *,
    soname="libmali.so.1",  # None, as in blobs from before July 2020
    needs=(),  # more DT_NEEDED names, such as "libwayland-server.so.0"
    opencl=True,  # False: a `nocl` build
    compiler=True,  # False: a `minicl` build
    kernel_group=256,  # every kernel's own work-group limit
    device_type="gpu",  # or "cpu"
    listed_in_all=True,  # whether CL_DEVICE_TYPE_ALL finds the device
    listed_by_type=True,  # whether asking for its own type does
    silicon="r1p0",  # must be in `sys`/class/misc/mali0/device/gpuinfo, if there is one
    uk_major=10,  # must match `sys`/module/*kbase*/version, if there is one
    ddk="r18p0",
    name="Mali-T760",
    crash_in="",  # "load", or a call such as "clGetPlatformIDs" or "clEnqueueNDRangeKernel"
    hang_in="",
    node=None,  # /dev/mali0, but /dev/null on the workstation
    sys="/sys",
    flags=(),
):
    """The path of a build of the stand-in. It is cached: copy it, and do not change it."""
    node = node or ("/dev/null" if arch == NATIVE else "/dev/mali0")
    texts = {
        "DDK": ddk,
        "NAME": name,
        "SILICON": silicon,
        "CRASH_IN": crash_in,
        "HANG_IN": hang_in,
        "NODE": node,
        "SYS": sys,
    }
    macros = {key: json.dumps(str(value)) for key, value in texts.items()} | {
        "COMPILER": int(compiler),
        "KERNEL_GROUP": kernel_group,
        "TYPE": f"CL_DEVICE_TYPE_{device_type.upper()}",
        "LISTED_IN_ALL": int(listed_in_all),
        "LISTED_BY_TYPE": int(listed_by_type),
        "UK_MAJOR": uk_major,
    }
    words = [
        *(f"-DMALI_{key}={value}" for key, value in macros.items()),
        *(HERE / "device.c", HERE / "calls.c", "-Wl,-Bsymbolic", *flags),
        f"-Wl,--version-script={HERE / ('opencl.map' if opencl else 'nocl.map')}",
    ]
    return _library(arch, soname, needs, words)


def empty_library(arch, soname, needs=()):
    return _library(arch, soname, needs, ["-nostdlib", "-xc", os.devnull, "-xnone"])


def _library(arch, soname, needs, words):
    sources = [path.read_bytes() for path in sorted(HERE.glob("*")) if path.suffix in _SOURCES]
    key = hashlib.sha256(repr((arch, soname, needs, words, sources)).encode()).hexdigest()[:16]
    path = cache_folder("tests", "mali") / f"{key}.so"
    if not path.exists():
        command = [
            COMPILERS[arch],
            "-shared",
            "-fPIC",
            "-O1",
            "-Wall",
            "-Wextra",
            "-Werror",
            *words,
        ]
        command += [f"-Wl,-soname,{soname}"] if soname else []
        command += ["-Wl,--no-as-needed", *(empty_library(arch, needed) for needed in needs)]
        with replacing(path) as draft:
            subprocess.run([*command, "-o", draft], check=True)
    return path


_SOURCES = (".c", ".h", ".inc", ".map")


def _current(driver, arch, lib):
    return {
        f"{lib}/libmali.so.1.9.0": driver or blob(arch),
        f"{lib}/libmali.so.1": Link("libmali.so.1.9.0"),
        f"{lib}/libmali.so": Link("libmali.so.1"),
        f"{lib}/mali/libMaliOpenCL.so.1": empty_library(
            arch, "libMaliOpenCL.so.1", ("libmali.so.1",)
        ),
        "/etc/OpenCL/vendors/mali.icd": "libMaliOpenCL.so.1\n",
        f"/etc/ld.so.conf.d/00-{arch}-mali.conf": f"{lib}/mali\n",
    }


def _of_2020(driver, arch, lib):
    return {
        f"/usr/lib/mali/{_VARIANT}": driver or blob(arch),
        "/usr/lib/libmali.so.1": Link(f"mali/{_VARIANT}"),
    }


def _of_2016(driver, arch, lib):
    names = ("libOpenCL.so", "libMaliOpenCL.so", "libmali.so")
    links = {f"{lib}/{name}": Link(_VARIANT) for name in names}
    return {f"{lib}/{_VARIANT}": driver or blob(arch, soname=None), **links}


def _alone(path, soname="libmali.so.1"):
    return lambda driver, arch, lib: {path.format(lib=lib): driver or blob(arch, soname=soname)}


# The blob itself is the first file of each.
LAYOUTS = {
    "current": _current,
    "2020": _of_2020,
    "2016": _of_2016,
    "buildroot": _alone("/usr/lib/libmali.so.1"),
    "mali-egl": _alone("{lib}/mali-egl/libmali.so", None),
    "libmali-x11": _alone("{lib}/libmali-x11/libmali.so", None),
    "usr-local": lambda driver, arch, lib: {
        f"{lib.replace('/usr', '/usr/local')}/libmali.so.1": driver or blob(arch)
    },
    "vendor": _alone("/vendor/lib/libmali.so", None),
    "vendor-egl": _alone("/vendor/lib/egl/libGLES_mali.so", "libGLES_mali.so"),
}


def install(board, layout="current", driver=None, *, loader=False, pocl=False):
    """Make a fresh board an RK3288 with the stand-in in `layout`; gives the blob's path there.

    The system's own libOpenCL.so.1 is removed unless `loader`, and PoCL's .icd unless `pocl`.
    """
    assert board.user_at, "install the stand-in on a fresh_board, never on the shared one"
    lib = f"/usr/lib/{board.triplet}"
    files = LAYOUTS[layout](driver, board.arch, lib)
    board.put(files)
    steps = [(HERE / "kernel_side.sh").read_text()]
    if not loader:
        steps.append(f"rm {lib}/libOpenCL.so.1*")
    if not pocl:
        steps.append(f"mv {lib}/libpocl.so.2.* {lib}/standin-engine")
        steps.append(f"rm {lib}/libpocl.so.2 /etc/OpenCL/vendors/pocl.icd")
    board.run("\n".join([*steps, "ldconfig"]))
    return next(iter(files))


def change_layout(board, old, new):
    """As an update of the board's image would."""
    before, after = (
        LAYOUTS[name](None, board.arch, f"/usr/lib/{board.triplet}") for name in (old, new)
    )
    board.run('rm "$@"', *before)
    board.put(after)
    board.run("ldconfig")


def environment(folder, driver=None):
    """Variables under which the workstation's ICD loader offers the stand-in and nothing else."""
    (folder / "vendors").mkdir(exist_ok=True)
    (folder / "vendors/mali.icd").write_text(f"{driver or blob()}\n")
    return {"OCL_ICD_VENDORS": f"{folder / 'vendors'}/"}
