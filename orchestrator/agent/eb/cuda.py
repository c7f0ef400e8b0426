"""CUDA compute capabilities: unset, beyond a CUDA version, or unlike the host's GPUs."""

import re
from typing import Any, Dict, List, Optional, Tuple

from .. import facts
from .problems import Problem, problem, setting

Version = Tuple[int, ...]
# The first CUDA whose nvcc can target each capability, and the first that no longer can.
_SUPPORT: Dict[str, Tuple[Version, Version]] = {
    **dict.fromkeys(("2.0", "2.1"), ((3, 0), (9, 0))),
    **dict.fromkeys(("3.0", "3.2"), ((4, 2), (11, 0))),
    **dict.fromkeys(("3.5", "3.7"), ((5, 0), (12, 0))),
    **dict.fromkeys(("5.0", "5.2", "5.3"), ((6, 0), (13, 0))),
    **dict.fromkeys(("6.0", "6.1", "6.2"), ((8, 0), (13, 0))),
    **dict.fromkeys(("7.0", "7.2"), ((9, 0), (13, 0))),
    "7.5": ((10, 0), ()),
    "8.0": ((11, 0), ()),
    "8.6": ((11, 1), ()),
    "8.7": ((11, 4), ()),
    **dict.fromkeys(("8.9", "9.0"), ((11, 8), ())),
    "9.0a": ((12, 0), ()),
    **dict.fromkeys(("10.0", "12.0"), ((12, 8), ())),
    "10.1": ((12, 8), (13, 0)),
    **dict.fromkeys(("10.3", "12.1", "10.0f", "12.0f"), ((12, 9), ())),
    "11.0": ((13, 0), ()),
}
TEMPLATE = re.compile(r"%\(cuda_(compute_capabilities|(cc|sm|int)_\w+)\)s")
OPTION = "cuda-compute-capabilities"


def _dotted(version: Version) -> str:
    return ".".join(map(str, version))


def _plain(capability: str) -> str:
    return capability.strip().partition("+")[0]  # 8.0+PTX


def unset(module: str, certain: bool) -> Problem:
    message = f"it {'needs' if certain else 'may need'} CUDA compute capabilities, and none are set"
    return problem(module, "gpu", message, f"Name those of your GPUs: {setting(OPTION, '8.0,8.6')}.", certain)


def beyond(module: str, cuda: str, capabilities: List[str], certain: bool) -> Optional[Problem]:
    version = tuple(int(number) for number in re.findall(r"\d+", cuda)[:2])
    reasons = []
    for capability in map(_plain, capabilities) if len(version) == 2 else ():
        first, dropped = _SUPPORT.get(capability) or _SUPPORT.get(capability.rstrip("af")) or ((), ())
        if version < first:
            reasons.append(f"{capability}, which needs CUDA {_dotted(first)} or newer")
        elif dropped and version >= dropped:
            reasons.append(f"{capability}, which CUDA {_dotted(dropped)} dropped")
    if not reasons:
        return None
    message = f"CUDA {cuda} cannot target compute capability " + "; nor ".join(reasons)
    return problem(
        module, "gpu", message, f"Take that out of {OPTION}, or use recipes for another CUDA.", certain
    )


def unlike_the_gpus(capabilities: List[str], host: str) -> List[Problem]:
    """Only a warning: build hosts need not have the GPUs that the software is for."""
    wanted = {_plain(capability).rstrip("af") for capability in capabilities}
    gpus: List[Dict[str, Any]] = facts.gpus()["gpus"] if wanted else []
    others = {
        gpu["capability"]: gpu["model"] for gpu in gpus if gpu["vendor"] == "nvidia" and gpu["capability"]
    }
    return [
        problem(
            None,
            "gpu",
            f"the {model} of {host} has compute capability {capability}, "
            f"and the builds are for {', '.join(sorted(wanted))}",
            f"If they are to run or be tested there, add {capability} to {OPTION}.",
            blocking=False,
        )
        for capability, model in sorted(others.items())
        if capability not in wanted
    ]
