"""A preflight finding, as the controller's `Problem` reads it."""

from typing import Any, Dict, Optional

Problem = Dict[str, Any]


def problem(build: Optional[str], category: str, message: str, fix: str, blocking: bool = True) -> Problem:
    return {"build": build, "category": category, "blocking": blocking, "message": message, "fix": fix}


def setting(option: str, value: str) -> str:
    """The two ways to give eb an option."""
    return f'add `-- --{option}={value}`, or {option} = "{value}" to the target\'s `easybuild` table'
