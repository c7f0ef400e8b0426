"""Whenever a rebuild dies, the next holder of the lock ends up with the old installation or the new."""

import itertools
import os

import pytest

from orchestrator.agent import files
from orchestrator.agent.eb import undo
from tests.easybuild.support import contents


class Death(BaseException):
    pass


def write_installation(tree, text):
    files.remove(str(tree / "software/app/1"))
    for name in ("software/app/1/lib/data", f"software/app/1/{text}", "modules/app/1.lua"):
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(text)
    (tree / "software/app/1/lib").chmod(0o555)


def rebuild(tree, record, *, copy, succeeds):
    installdir = str(tree / "software/app/1")
    spec = {"installdir": installdir, "module_files": [str(tree / "modules/app/1.lua")], "wrapper": False}
    undo.record(record, spec)
    undo.set_aside(spec, copy)
    write_installation(tree, "new")
    if succeeds:
        undo.commit(record, installdir)
    else:
        undo.roll_back(record)


def visible(tree):
    return {name: what for name, what in contents(tree).items() if "/." not in name}


@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize("succeeds", [False, True])
def test_death_before_any_change_to_the_disk(tmp_path, mocker, copy, succeeds):
    mocker.patch("os.fsync")
    run = undo.subprocess.run
    mocker.patch("subprocess.run", lambda argv, **more: argv[0] == "sync" or run(argv, **more))
    write_installation(tmp_path / "new", "new")
    for survived in itertools.count():
        tree, record = tmp_path / str(survived), str(tmp_path / f"{survived}.undo/app")
        write_installation(tree, "old")
        old, calls = visible(tree), itertools.count()

        def mortal(function, calls=calls, survived=survived):
            def call(*arguments, **more):
                if next(calls) >= survived:
                    raise Death
                return function(*arguments, **more)

            return call

        with pytest.MonkeyPatch.context() as patch:
            for name in ("rename", "unlink", "rmdir", "chmod", "utime"):
                patch.setattr(os, name, mortal(getattr(os, name)))
            try:
                rebuild(tree, record, copy=copy, succeeds=succeeds)
                break
            except Death:
                pass
        undo.roll_back(record)
        assert visible(tree) == old or (succeeds and visible(tree) == visible(tmp_path / "new")), survived
    assert survived > 10
    assert contents(tree) == (contents(tmp_path / "new") if succeeds else old)
