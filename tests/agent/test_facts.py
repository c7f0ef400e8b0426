import os
import platform
import subprocess

import pytest

from orchestrator.agent import facts
from orchestrator.model.errors import HostError
from orchestrator.transports.connection import agent_sources

TWO_GPUS = "0, GPU-aa, NVIDIA A100-SXM4-80GB, 535.104.05, 8.0\n1, GPU-bb, NVIDIA H100 PCIe, 535.104.05, 9.0"


def test_the_probe_under_python_36(agent, tmp_path):
    found = agent.facts()
    assert found.python.startswith("3.6.")
    assert (found.hostname, found.platform.arch) == ("node1", platform.machine())
    assert 1 <= found.cores <= os.cpu_count()
    assert 0 < found.free_memory <= found.memory
    assert (found.workdir, found.workdir_writable) == (str(tmp_path / "work"), True)


def test_every_module_loads_under_python_36(agent, python36, tmp_path):
    for name, text in agent_sources().items():
        check = [python36, "-c", "import sys; compile(sys.stdin.buffer.read(), sys.argv[1], 'exec')", name]
        subprocess.run(check, input=text.encode(), check=True)
        if not name.endswith("__init__.py"):
            # Those that import EasyBuild run under its own Python, in the builder's tests.
            with pytest.raises(HostError, match=r"has no attribute 'absent'|No module named 'easybuild"):
                agent.call(name.removesuffix(".py").replace("/", ".") + ".absent")


@pytest.mark.parametrize("locale", ["LC_ALL=C", "LANG=xx_XX.UTF-8", "LC_CTYPE=UTF-8"])
def test_accents_in_paths_whatever_the_locale(start_agent, tmp_path, locale):
    (tmp_path / "é").touch()
    agent = start_agent(f"unset LC_ALL LC_CTYPE LANG; export {locale}")
    assert agent.call("files.names", folder=str(tmp_path)) == ["é"]


def test_a_program_of_its_own_answers_behind_what_else_is_printed(agent, python36):
    python = ["sh", "-c", 'echo "a banner"; exec "$@"', "sh", str(python36)]
    assert agent.call("programs.ask", python=python, module="facts", question={}) == facts.describe_platform()


def test_a_command_that_is_missing_or_hangs(agent):
    assert agent.call("commands.run", argv=["no-such-program"])["status"] == 127
    assert agent.call("commands.run", argv=["sleep", "100"], timeout=0.1)["status"] is None


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")

    def install(script):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    return install


def test_nvidia_devices(nvidia_smi, monkeypatch):
    nvidia_smi(f"echo '{TWO_GPUS}'")
    assert [(gpu["device"], gpu["capability"]) for gpu in facts.gpus()["gpus"]] == [
        ("0", "8.0"),
        ("1", "9.0"),
    ]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-bb")
    assert [gpu["model"] for gpu in facts.gpus()["gpus"]] == ["NVIDIA H100 PCIe"]


def test_a_driver_that_does_not_know_compute_capabilities(nvidia_smi):
    refusal = "echo 'Field \"compute_cap\" is not a valid field to query.'; exit 2"
    nvidia_smi(f"case $1 in *compute_cap) {refusal};; esac; echo '0, GPU-aa, Tesla V100, 470.82'")
    (gpu,) = facts.gpus()["gpus"]
    assert (gpu["model"], gpu["driver"], gpu["capability"]) == ("Tesla V100", "470.82", "")


def test_a_broken_driver_is_a_problem(nvidia_smi):
    nvidia_smi("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18")
    found = facts.gpus()
    assert found["gpus"] == []
    assert "version mismatch" in found["problem"]


def test_amd_devices_come_from_the_kernel(tmp_path, monkeypatch):
    monkeypatch.delenv("ROCR_VISIBLE_DEVICES", raising=False)
    nodes = "class/kfd/kfd/topology/nodes"
    for name, text in {
        f"{nodes}/0/properties": "cpu_cores_count 64\ngfx_target_version 0\n",
        f"{nodes}/2/properties": "gfx_target_version 90010\ndrm_render_minor 128\n",
        f"{nodes}/10/properties": "gfx_target_version 110000\ndrm_render_minor 129\n",
        "class/drm/renderD128/device/product_name": "AMD Instinct MI210\n",
        "module/amdgpu/version": "6.7.0\n",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert [tuple(gpu.values()) for gpu in facts.amd(str(tmp_path))] == [
        ("amd", "0", "AMD Instinct MI210", "gfx90a", "6.7.0"),
        ("amd", "1", "AMD gfx1100", "gfx1100", "6.7.0"),
    ]
