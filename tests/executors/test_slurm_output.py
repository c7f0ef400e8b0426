"""Seeded properties of reading Slurm's output: noise changes nothing, and nothing raises."""

import math
import random

import pytest

from orchestrator.executors.slurm import client, endings, output, queue
from orchestrator.model.units import MIB

STATES = [*sorted(output.FINAL_STATES), "PENDING", "RUNNING", "COMPLETING", "SUSPENDED", "NEW_IN_2030"]
REASONS = ["None", "Priority", "ReqNodeNotAvail, UnavailableNodes:n[1-2]", "held | by a site's script", ""]
NOISE = [
    "",
    "CLUSTER: lab",
    "Welcome, é!",
    "squeue: warning: old plugin",
    "| quota | 93% |",
    "\x1b[1mjob\x1b[0m",
]
PIECES = [*"|:-,;()+*=\n\r \t\0²٣", "job|", "nodes|", "gpu:", "9" * 5000, "7", "PartitionName=", " MaxTime="]
READERS = [
    *(output.seconds, output.time_option, output.job_id, output.jobs, output.accounted, output.gpus),
    *(output.node_kinds, output.node_states, output.limits, output.last_words, output.complaint),
    output.minds_memory,
]


def clock(seconds):
    minutes, second = divmod(seconds, 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if days:
        return f"{days}-{hour:02}:{minute:02}:{second:02}"
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"


def noisy(chance, lines):
    lines = list(lines)
    for _ in range(chance.randrange(4)):
        lines.insert(chance.randint(0, len(lines)), chance.choice(NOISE))
    return chance.choice(["\n", "\r\n"]).join(lines) + chance.choice(["", "\n"])


@pytest.mark.parametrize("seed", range(5))
def test_listings_are_read_back_through_noise(seed):
    chance = random.Random(seed)
    for _ in range(200):
        jobs = [
            output.JobRecord(
                str(number),
                chance.choice(STATES),
                chance.choice(["", "n1", "gpu-0017"]),
                chance.randrange(10 ** chance.randint(1, 7)),
                chance.randrange(10 ** chance.randint(1, 7)),
                f"zlib-1.3.{chance.getrandbits(48):x}",
                chance.choice(REASONS),
            )
            for number in chance.sample(range(1, 2**26), chance.randrange(6))
        ]
        lines = [
            f"job|{j.id}|{j.state}|{j.node}|{clock(j.elapsed)}|{clock(j.left)}|{j.name}|{j.reason}"
            for j in jobs
        ]
        assert output.jobs(noisy(chance, lines)) == {job.id: job for job in jobs}
        lines = [f"{j.id}|{j.state} by 1000|{j.node}|{clock(j.elapsed)}|{j.name}" for j in jobs]
        assert output.accounted(noisy(chance, lines)) == {j.id: j._replace(left=0, reason="") for j in jobs}
        number = str(chance.randrange(1, 2**26))
        reply = chance.choice(["{}", "{};lab", "Submitted batch job {}"]).format(number)
        assert output.job_id(noisy(chance, [reply])) == number
        assert output.job_id(noisy(chance, [reply, "2027"])) == ""


@pytest.mark.parametrize("seed", range(5))
def test_garbage_never_raises_and_never_finishes_a_job(seed):
    chance = random.Random(seed)
    for _ in range(300):
        text = "".join(chance.choices(PIECES, k=chance.randrange(40)))
        for read in READERS:
            read(text)
        assert not any(job.final for job in output.jobs(text).values())
        assert output.last_words(text) == ""


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 5400),
        ("1:30", 90),
        ("2:00:00", 7200),
        ("1-12", 129600),
        ("1-0:30", 88200),
        ("UNLIMITED", math.inf),
    ],
)
def test_every_form_of_sbatchs_time(text, seconds):
    assert output.time_option(text) == seconds


def test_nodes_and_their_gpus():
    (kind,) = output.node_kinds("nodes|gpu|64+|515000+|g[1-4]|gpu:a100:2(S:0,1),shard:8,gpu:1,mps:gpu:9\n")
    assert kind == ("gpu", 64, 515000 * MIB, "g[1-4]", ("a100", "a100", "GPU"))
    assert output.gpus("gpu:1g.5gb:1(S:0)") == ("1g.5gb",) and output.gpus("(null)") == ()


@pytest.mark.parametrize(
    ("state", "said", "fate"),
    [
        ("", "error: Detected 1 oom_kill event in StepId=7.batch.", "OUT_OF_MEMORY"),
        ("CANCELLED", "Exceeded job memory limit\n*** JOB 7 ON n1 CANCELLED AT 2027 ***", "OUT_OF_MEMORY"),
        ("COMPLETING", "*** JOB 7 ON n1 CANCELLED AT 2027-01-04T04:40:09 DUE TO TIME LIMIT ***", "TIMEOUT"),
        ("PREEMPTED", "*** JOB 7 ON n1 CANCELLED AT 2027-01-04T04:40:09 ***", "PREEMPTED"),
        ("COMPLETED", "", "COMPLETED"),
    ],
)
def test_a_jobs_fate_from_its_state_and_its_output(state, said, fate):
    assert endings.fate(state, output.last_words(said)) == fate


@pytest.mark.parametrize(
    ("status", "said", "refused"),
    [
        (1, "Batch job submission failed: Invalid account or account/partition combination specified", True),
        (1, "QOSMaxMemoryPerJob\nJob violates accounting/QOS policy (job submit limit, user's size", True),
        (
            1,
            "AssocMaxSubmitJobLimit\nJob violates accounting/QOS policy (job submit limit, user's size",
            False,
        ),
        (1, "Batch job submission failed: Required partition not available (inactive or drain)", False),
        (1, "Unable to contact slurm controller (connect failure)", False),
        (None, "sbatch gave no answer in 60 seconds", False),
        (-9, "", False),
    ],
)
def test_a_refusal_is_told_from_a_bad_moment(status, said, refused):
    assert client.Reply(status, "", said).refused == refused


def test_a_day_in_the_queue_costs_about_one_listing_a_minute():
    age = listings = 0
    while age < 86400:
        age, listings = age + queue.pause_after(age, 5), listings + 1
    assert listings < 1440 + 10
