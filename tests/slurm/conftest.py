import contextlib
import json

import pytest

from tests.support.sshd import SshPool


@pytest.fixture
def configure(lab, cluster):
    """Writes a configuration whose one host is the cluster's login node. Returns its sshd, if it has one."""
    with contextlib.ExitStack() as stack:

        def configure(rest="", *, ssh=False, on=cluster, **keys):
            keys["setup"] = f"{lab.setup}\n{on.setup}" if ssh else on.setup
            server = None
            if ssh:
                pool = stack.enter_context(SshPool(lab.root / "ssh"))
                server, host = pool.add("cluster"), pool.host_table("cluster", **keys)
            else:
                host = "[hosts.cluster]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in keys.items())
            target = "" if "[targets." in rest else '[targets.site]\nhosts = ["cluster"]\n'
            lab.configure(f"{host}[hosts.cluster.slurm]\n{target}{rest}")
            return server

        yield configure
