"""Where vendors put drivers, and what they call them. Nothing else is searched unasked."""

from crosskern.board import Api

ENTRY: dict[Api, str] = {"opencl": "libOpenCL.so.1", "cuda": "libcuda.so.1"}
ALIASES: dict[Api, tuple[str, ...]] = {
    "opencl": ("libOpenCL.so.1", "libOpenCL.so"),
    "cuda": ("libcuda.so.1", "libcuda.so"),
}
VENDORS = "/etc/OpenCL/vendors"

MALI_NAMES = ("lib[mM]ali*.so*", "libGLES_mali*.so*")
DRIVER_NAMES: dict[Api, tuple[str, ...]] = {
    "opencl": (
        *MALI_NAMES,
        "libOpenCL*.so*",
        "libnvidia-opencl.so*",
        "libpocl.so*",
        "libRusticlOpenCL.so*",
        "libMesaOpenCL.so*",
        "libVivanteOpenCL.so*",
        "libPVROCL.so*",
        "libVC4CL.so*",
        "libigdrcl.so*",
        "libamdocl*.so*",
    ),
    "cuda": ("libcuda.so*",),
}
# NVIDIA's drivers open these by name when they first need them.
NVIDIA_COMPANIONS = (
    "libcuda.so.1",
    "libnvidia-ptxjitcompiler.so.*",
    "libnvidia-nvvm*.so.*",
    "libnvidia-compiler.so.*",
    "libnvidia-fatbinaryloader.so.*",
    "libnvidia-gpucomp.so.*",
)
MENTIONS = (
    *("libOpenCL", "libmali", "libMali", "libGLES_mali", "libcuda.so"),
    *("OCL_ICD_", "OpenCL/vendors"),
)

_PREFIXES = ("", "/usr", "/usr/local", "/vendor", "/system", "/system/vendor", "/oem", "/oem/usr")
LIBRARY_FOLDERS = (
    *(f"{prefix}/lib{suffix}" for prefix in _PREFIXES for suffix in ("", "32", "64")),
    *(f"{prefix}/lib*/*" for prefix in _PREFIXES),
    *(f"{prefix}/lib/*-linux-*/*" for prefix in ("/usr", "/usr/local")),
    "/usr/lib/*/lib",
    "/usr/local/*/lib*",
    "/opt/*",
    "/opt/*/lib*",
    "/opt/*/lib/*-linux-*",
    "/run/opengl-driver/lib",
)

MALI_NODES = ("/dev/mali*",)
NVIDIA_NODES = ("/dev/nvidia*", "/dev/nvmap", "/dev/nvhost-*", "/dev/nvgpu/*/ctrl", "/dev/dxg")
GPU_DEVICES = tuple(
    f"{parent}/{name}"
    for parent in ("/sys/devices/platform", "/sys/devices/platform/soc*", "/sys/devices")
    for name in ("*.gpu", "*.mali")
)
MALI_DEVICE = "/sys/class/misc/mali*/device"
MALI_VERSIONS = ("/sys/module/*kbase*/version", "/sys/module/mali*/version")
FIRMWARE = ("/lib/firmware/mali_csffw*", "/lib/firmware/*/mali_csffw*")
UDEV_RULE = "/etc/udev/rules.d/99-crosskern-gpu.rules"
LOADER_CONFIGURATION = "/etc/ld.so.conf.d/zz-crosskern.conf"

LOOKED_AT = (
    *MALI_NODES,
    *NVIDIA_NODES,
    *FIRMWARE,
    *(f"{device}/driver" for device in (*GPU_DEVICES, MALI_DEVICE)),
    *GPU_DEVICES,
    "/sys/class/misc/mali*",
    "/sys/module/*kbase*",
    "/sys/module/pan*",
    "/sys/module/nvidia",
    "/sys/module/nvgpu",
    "/sys/module/nouveau",
    "/dev/dri/render*",
    "/etc/udev/rules.d",
    "/etc/ld.so.conf.d",
    VENDORS,
    f"{VENDORS}/*",
)
READ = (
    *MALI_VERSIONS,
    *(f"{device}/gpuinfo" for device in (*GPU_DEVICES, MALI_DEVICE)),
    "/sys/class/drm/*/status",
    "/proc/device-tree/model",
    "/proc/device-tree/compatible",
    "/sys/firmware/devicetree/base/model",
    "/sys/firmware/devicetree/base/compatible",
    "/proc/driver/nvidia/version",
    "/etc/nv_tegra_release",
    UDEV_RULE,
)
KERNEL_LOG = "(^|[^a-z]|lib)mali([^a-z]|$)|kbase|panfrost|panthor|[.]gpu|NVRM|nvgpu|nouveau"
