"""Prints what `eb --robot ARGUMENTS` would build, and what each build waits for. eb itself decides."""

import json
import os
import sys

from easybuild import main


def report(ordered, *_, **__):
    names = {each["full_mod_name"] for each in ordered}
    graph = {
        each["full_mod_name"]: sorted(
            {needed["full_mod_name"] for needed in each["ec"].all_dependencies} & names
        )
        for each in ordered
    }
    print("\n" + json.dumps(graph), flush=True)
    os._exit(0)


main.build_and_install_software = report
main.main([*sys.argv[1:], "--robot", "--ignore-osdeps", "--output-style=basic"])
