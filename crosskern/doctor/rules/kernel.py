"""The kernel's side: which driver holds the GPU, how its probe went, and who may open it."""

import posixpath
import re
from collections.abc import Iterator

from crosskern.doctor import places
from crosskern.doctor.case import Case
from crosskern.doctor.facts import Node, User
from crosskern.doctor.rules.wording import MENDABLE, error, warning
from crosskern.findings import Finding

_UDEV = f'{MENDABLE}give it MODE="0660", GROUP="video" in a udev rule, and join that group'
_PROBED = re.compile("Probed as mali")
_PROBE_FAILED = re.compile(r"initialization failed|probe of .* failed|probe with .* failed", re.I)
_FIRMWARE_TROUBLE = re.compile(
    r"csffw.*(fail|error)|(fail|error|incompatible|invalid|incorrect|mismatch|timed? ?out).*"
    r"(firmware|csffw)|firmware.*(fail|incompatible|invalid|incorrect|mismatch|timed? ?out)",
    re.I,
)
_FIRMWARE_LOADED = re.compile(r"Loading Mali firmware|firmware git_sha", re.I)
_NEEDED_NODES = re.compile(
    r"/dev/(mali\d*|nvidia(ctl|\d+|-uvm)|nvmap|nvhost-(ctrl-gpu|gpu|as-gpu)|nvgpu/.*)\Z"
)


def _matches(case: Case, *patterns: str) -> list[str]:
    return [path for pattern in patterns for path in case.view.glob(pattern)]


def _texts(case: Case, *patterns: str) -> list[str]:
    paths = {case.view.find(path).real: path for path in _matches(case, *patterns)}
    return [f"{path}: {text}" for path in paths.values() if (text := case.view.text(path).strip())]


def mali_versions(case: Case) -> list[str]:
    return _texts(case, *places.MALI_VERSIONS)


def mali_gpuinfo(case: Case) -> list[str]:
    return _texts(case, *(f"{d}/gpuinfo" for d in (*places.GPU_DEVICES, places.MALI_DEVICE)))


def bound_drivers(case: Case) -> dict[str, str]:
    """The kernel driver that holds each GPU."""
    links = _matches(case, *(f"{device}/driver" for device in places.GPU_DEVICES))
    entries = ((posixpath.dirname(path), case.view.entry(path)) for path in links)
    return {device: posixpath.basename(node.target) for device, node in entries if node}


def has_mali(case: Case) -> bool:
    named = _matches(case, "/dev/mali*", "/sys/class/misc/mali*", "/sys/module/*kbase*")
    logged = any(re.search(r"\bmali\b|kbase", line) for line in case.facts.kernel_log or ())
    return bool(named or logged or {"panfrost", "panthor"} & {*bound_drivers(case).values()})


def _since_last_probe(case: Case) -> list[str]:
    """Earlier complaints do not count once a probe has gone well."""
    log = case.facts.kernel_log or ()
    last = max((index for index, line in enumerate(log) if _PROBED.search(line)), default=-1)
    return list(log[last + 1 :])


def mali(case: Case) -> Iterator[Finding]:
    """Asked only when no driver reaches the GPU. At most one cause."""
    nodes = [path for path in _matches(case, *places.MALI_NODES) if _NEEDED_NODES.match(path)]
    for device, driver in bound_drivers(case).items():
        if driver in ("panfrost", "panthor", "lima"):
            yield error(
                "wrong-kernel-driver",
                f"the open driver {driver} holds the GPU, and libmali works only with Arm's kbase",
                [f"{device}/driver is {driver}", "" if nodes else "there is no /dev/mali0"],
                f"boot a kernel with the vendor's Mali driver and blacklist {driver}; or keep it, "
                "and use Mesa's OpenCL (mesa-opencl-icd) with RUSTICL_ENABLE=panfrost",
            )
            return
    finding = _firmware(case) or (None if nodes else _no_mali_node(case))
    yield from [finding] if finding else denied(case, nodes)


def _firmware(case: Case) -> Finding | None:
    log = case.facts.kernel_log or ()
    trouble = [index for index, line in enumerate(log) if _FIRMWARE_TROUBLE.search(line)]
    files = _matches(case, *places.FIRMWARE)
    if not trouble or any(map(_FIRMWARE_LOADED.search, log[trouble[-1] + 1 :])):
        return None
    return error(
        "firmware",
        "the GPU's firmware mali_csffw.bin "
        + ("does not suit the kernel driver" if files else "is missing"),
        [*(log[index] for index in trouble[-4:]), *mali_versions(case), *files],
        "put the mali_csffw.bin of the kernel driver's release in /lib/firmware, and reboot",
    )


def _no_mali_node(case: Case) -> Finding:
    recent = _since_last_probe(case)
    if any(map(_PROBE_FAILED.search, recent)):
        return error(
            "kernel-probe-failed",
            "the Mali kernel driver loaded, but could not start the GPU",
            [*recent[-6:], "there is no /dev/mali0"],
            "the first of these lines has the cause: mostly a clock, regulator or interrupt name "
            "in the device tree. Boot the device tree that belongs to this kernel",
        )
    if registered := _matches(case, "/sys/class/misc/mali*"):
        name = posixpath.basename(registered[0])
        return error(
            "device-node-missing",
            f"the kernel has registered {name}, but there is no /dev/{name}",
            [*registered, "libmali says: Failed creating base context"],
            f"in a container, add --device /dev/{name}; otherwise run `udevadm trigger` or "
            "`mdev -s` as root",
        )
    modules = _matches(case, "/sys/module/*kbase*")
    return error(
        "device-node-missing",
        "there is no /dev/mali0: the Mali kernel driver "
        + ("found no GPU" if modules else "is not loaded"),
        [*modules, *recent[-4:], "dmesg is not readable" * (case.facts.kernel_log is None)],
        "enable the gpu node in the device tree, with the vendor's `compatible` string"
        if modules
        else "load it (`modprobe midgard_kbase` or `bifrost_kbase`), or boot the vendor's kernel",
    )


def nvidia(case: Case) -> Iterator[Finding]:
    nodes = _matches(case, *places.NVIDIA_NODES)
    hidden = case.env.get("CUDA_VISIBLE_DEVICES")
    log = [line for line in case.facts.kernel_log or () if "NVRM" in line][-4:]
    if finding := next(denied(case, nodes), None):
        yield finding
    elif nodes and hidden is not None and not re.match(r"0\b|GPU-|MIG-", hidden):
        summary = f"CUDA_VISIBLE_DEVICES={hidden} may hide every GPU"
        yield error("gpu-hidden", summary, [], "unset it, or start it with 0")
    elif not nodes and _matches(case, "/sys/module/nouveau"):
        summary = "the open driver nouveau holds the GPU, and NVIDIA's libraries cannot use it"
        fix = "blacklist nouveau, install NVIDIA's kernel module, and reboot"
        yield error("wrong-kernel-driver", summary, ["/sys/module/nouveau exists", *log], fix)
    elif not nodes:
        loaded = _matches(case, "/sys/module/nvidia", "/sys/module/nvgpu")
        yield error(
            "device-node-missing",
            "there is no NVIDIA device in /dev" + ("" if loaded else ", and no kernel module"),
            [*loaded, *log],
            "in a container, start it with --gpus all; otherwise run "
            + ("`nvidia-modprobe -u -c 0`" if loaded else "`modprobe nvidia`")
            + " as root",
        )


def nvidia_version(case: Case) -> list[str]:
    return [line.split("\n")[0] for line in _texts(case, "/proc/driver/nvidia/version")]


def may_open(user: User, node: Node) -> bool:
    shift = 6 if user.uid == node.uid else 3 if node.gid in user.groups else 0
    return user.uid == 0 or (node.mode >> shift) & 6 == 6


def closed_nodes(case: Case, paths: list[str] | None = None) -> dict[str, Node]:
    """The device nodes that the account in question may not open."""
    paths = _matches(case, *places.MALI_NODES, *places.NVIDIA_NODES) if paths is None else paths
    user = case.subject.user
    other = user is not None and user != case.facts.system.user
    return {
        path: node
        for path in paths
        if _NEEDED_NODES.match(path) and (node := case.view.find(path).node)
        if not (may_open(user, node) if user and other else node.access & 6 == 6)
    }


def restricted_nodes(case: Case) -> dict[str, Node]:
    """Those that no membership of a group would open, where that stops or may stop someone."""
    paths = filter(_NEEDED_NODES.match, _matches(case, *places.MALI_NODES, *places.NVIDIA_NODES))
    nodes = {path: node for path in paths if (node := case.view.find(path).node)}
    closed = closed_nodes(case)
    return {
        path: node
        for path, node in nodes.items()
        if not node.mode & 0o077 or (path in closed and not _open_to_group(node))
    }


def _open_to_group(node: Node) -> bool:
    return node.gid != 0 and node.mode & 0o060 == 0o060


def access(case: Case) -> Iterator[Finding]:
    """For a GPU that works for us: would it for the process in question, and for others?"""
    if case.subject.pid and closed_nodes(case):
        yield from denied(case)
    elif nodes := restricted_nodes(case):
        yield warning(
            "device-denied",
            f"only its owner may open {next(iter(nodes))}, so other users get no GPU",
            (f"{path} has mode {node.mode:04o}" for path, node in list(nodes.items())[:6]),
            _UDEV,
        )


def denied(case: Case, paths: list[str] | None = None) -> Iterator[Finding]:
    if not (closed := closed_nodes(case, paths)):
        return
    user, names = case.subject.user or case.facts.system.user, case.facts.groups
    first = next(iter(closed.values()))
    group = names.get(first.gid, str(first.gid))
    by_group = _open_to_group(first)
    yield error(
        "device-denied",
        f"user {user.uid} may not open {next(iter(closed))}"
        + (f": it is not in the group {group}" if by_group else ""),
        [
            *(
                f"{path} has mode {node.mode:04o}, owner {node.uid} "
                f"and group {names.get(node.gid, node.gid)}"
                for path, node in list(closed.items())[:6]
            ),
            f"the user's groups are {', '.join(names.get(g, str(g)) for g in user.groups)}",
        ],
        f"run `usermod -aG {group} USER` (BusyBox: `addgroup USER {group}`) as root; log in anew"
        if by_group
        else _UDEV,
    )
