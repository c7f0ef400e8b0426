"""What a host is and has."""

import glob
import os
import platform
import re
from typing import Any, Dict, Iterator, List

from . import commands, files, programs

# Instruction sets that compilers use under -march=native. Microcode updates change many other flags.
_FEATURES = re.compile(
    r"(avx|amx|sse|ssse|fma|bmi|f16c|aes|vaes|sha|adx|gfni|sve|asimd|bf16|i8mm|atomics)\w*"
)


def _text(path: str) -> str:
    try:
        return files.read(path, 0, 1 << 20).decode(errors="replace")
    except OSError:
        return ""


def _fields(path: str, separator: str) -> Dict[str, str]:
    pairs = (line.partition(separator) for line in _text(path).splitlines())
    return {key.strip(): value.strip().strip('"') for key, _, value in pairs}


def describe_platform() -> Dict[str, Any]:
    release, cpu = _fields("/etc/os-release", "="), _fields("/proc/cpuinfo", ":")
    flags = (cpu.get("flags") or cpu.get("Features") or "").split()
    return {
        "os": f"{release.get('ID', 'linux')} {release.get('VERSION_ID', '')}".strip(),
        "arch": platform.machine(),
        "cpu": cpu.get("model name") or cpu.get("cpu") or "part " + cpu.get("CPU part", "unknown"),
        "cpu_features": sorted(flag for flag in flags if _FEATURES.fullmatch(flag)),
    }


def _cgroup_values(controller: str, name: str) -> Iterator[List[str]]:
    """A setting of our control group and of those above it. `controller` is empty for cgroup v2."""
    for line in _text("/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controller in controllers.split(","):
            parts = group.strip("/").split("/")
            for depth in range(len(parts) + 1):
                words = _text(os.path.join("/sys/fs/cgroup", controller, *parts[:depth], name)).split()
                if words and words[0].isdigit():
                    yield words


def probe(workdir: str) -> Dict[str, Any]:
    workdir = os.path.abspath(os.path.expanduser(os.path.expandvars(workdir)))
    info = {key: int(value.split()[0]) * 1024 for key, value in _fields("/proc/meminfo", ":").items()}
    limits = [*_cgroup_values("", "memory.max"), *_cgroup_values("memory", "memory.limit_in_bytes")]
    memory = min([info["MemTotal"]] + [int(words[0]) for words in limits])
    quotas = [max(1, int(quota) // int(period)) for quota, period in _cgroup_values("", "cpu.max")]
    return {
        "hostname": os.uname().nodename,
        "platform": describe_platform(),
        "cores": min([len(os.sched_getaffinity(0)), *quotas]),
        "memory": memory,
        "free_memory": min(memory, info["MemAvailable"]),
        "workdir": workdir,
        "workdir_writable": files.writable(workdir),
        "free_disk": files.free_space(workdir),
        "python": platform.python_version(),
    }


def gpus() -> Dict[str, Any]:
    """The devices that this account may use, and what is wrong if a driver does not answer."""
    found: List[Dict[str, str]] = []
    problem = ""
    query = "--query-gpu=index,uuid,name,driver_version"
    answer = commands.run(["nvidia-smi", query + ",compute_cap", "--format=csv,noheader"], timeout=20)
    if "compute_cap" in answer["out"] + answer["err"]:  # drivers before 510 do not know that field
        answer = commands.run(["nvidia-smi", query, "--format=csv,noheader"], timeout=20)
    if answer["status"] == 0:
        found = _nvidia(answer["out"])
    elif answer["status"] != 127:
        problem = "nvidia-smi failed: " + " ".join((answer["out"] + answer["err"]).split())[:200]
    return {"gpus": found + amd("/sys"), "problem": problem}


def _nvidia(table: str) -> List[Dict[str, str]]:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    found = []
    for line in table.splitlines():
        fields = [field.strip() for field in line.split(",")] + [""]
        if len(fields) >= 5 and (visible is None or {fields[0], fields[1]} & set(visible.split(","))):
            index, _, model, driver, capability = fields[:5]
            found.append(_gpu("nvidia", index, model, capability, driver))
    return found


def amd(sysfs: str) -> List[Dict[str, str]]:
    """From the kernel's KFD topology, which needs no ROCm tools and numbers devices as ROCm does."""
    nodes = glob.glob(sysfs + "/class/kfd/kfd/topology/nodes/*")
    driver = _text(sysfs + "/module/amdgpu/version").strip() or os.uname().release
    found: List[Dict[str, str]] = []
    for node in sorted(nodes, key=lambda path: int(os.path.basename(path))):
        properties = _fields(node + "/properties", " ")
        version = int(properties.get("gfx_target_version", 0))
        if version:
            capability = f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"
            model = _text(
                f"{sysfs}/class/drm/renderD{properties.get('drm_render_minor')}/device/product_name"
            )
            found.append(
                _gpu("amd", str(len(found)), model.strip() or "AMD " + capability, capability, driver)
            )
    visible = os.environ.get("ROCR_VISIBLE_DEVICES")
    return [gpu for gpu in found if visible is None or gpu["device"] in visible.split(",")]


def _gpu(vendor: str, device: str, model: str, capability: str, driver: str) -> Dict[str, str]:
    return {"vendor": vendor, "device": device, "model": model, "capability": capability, "driver": driver}


def main() -> None:
    programs.answer(lambda _: describe_platform())
