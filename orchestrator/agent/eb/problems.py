"""A preflight finding, as the controller's `Problem` reads it."""

import os
from typing import Any, Dict, Optional

Problem = Dict[str, Any]


def problem(build: Optional[str], category: str, message: str, fix: str, blocking: bool = True) -> Problem:
    return {"build": build, "category": category, "blocking": blocking, "message": message, "fix": fix}


def host_label(name: str) -> str:
    """The name that the configuration gives this host, and its own: an alias or a cluster has many."""
    own = os.uname().nodename
    return own if name in ("", own) else f"{name} ({own})"


def setting(option: str, value: str) -> str:
    """The two ways to give eb an option."""
    return f'add `-- --{option}={value}`, or {option} = "{value}" to the target\'s `easybuild` table'
