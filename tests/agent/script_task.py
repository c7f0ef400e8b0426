"""A task for the supervisor that runs a shell script. The tests add it to the agent's sources."""

from . import files, supervisor


def run(supervision):
    if supervision.execute(["sh", "-c", supervision.spec["script"]], cwd=supervision.spec["cwd"]):
        raise supervisor.Stop()


def recover(directory, job):
    files.write(job["spec"]["cwd"] + "/recovered", 0, b"")
    return True
