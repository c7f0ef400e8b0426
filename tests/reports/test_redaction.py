import random
import string

import pytest

from orchestrator.reports.redaction import redactions

SECRET = "Zq8vK2mXw41p"


def redact(text, known=()):
    return redactions([text], known)[text]


PLACES = [
    "GITHUB_TOKEN={}",
    "GITHUB_TOKEN_RO={}",
    "PGPASSWORD={}",
    "MYSQL_PWD={}",
    "SSHPASS={}",
    "SLURM_JWT={}",
    "AWS_SECRET_ACCESS_KEY={}",
    "WANDB_API_KEY = {}",
    "export HF_TOKEN={}",
    "export HF_TOKEN='{}'",
    'declare -x DB_PASS="{}"',
    "setenv LICENSE_KEY {}",
    'setenv("CI_JOB_TOKEN", "{}")',
    'os.environ["CI_JOB_TOKEN"] = "{}";',
    "+ env API_TOKEN={} make install",
    "cmake -DUPLOAD_TOKEN={} ..",
    "{{'PATH': '/bin', 'GH_TOKEN': '{}', 'USER': 'me'}}",
    '{{"apiKey":"{}"}}',
    '"{{\\"access_token\\": \\"{}\\"}}"',
    "== environment.py:93 INFO Environment variable MY_TOKEN set to {} (previously undefined)",
    "INFO Environment variable MY_TOKEN set to other-value (previous value: '{}')",
    "eb --github-token={} --robot",
    "eb --github-token {} --robot",
    "eb --github-token='{}'",
    "['eb', '--github-token', '{}']",
    "['eb', '--github-token={}']",
    "wget --http-password {} x",
    "--http-header-fields-urlpat='example.org::PRIVATE-TOKEN: {}'",
    "git clone https://me:{}@example.org/x.git",
    "https_proxy=http://me:{}@proxy.example.org:3128",
    "https://example.org/a.tgz?private_token={}&ref=main",
    "https://example.org/a.tgz?X-Amz-Signature={}",
    "curl -H 'Authorization: Bearer {}' x",
    "> authorization: Basic {}",
    "{{'Authorization': 'token {}'}}",
    "Cookie: session={}",
    "curl -fsS -u me:{} x",
    "sshpass -p {} ssh x",
    "docker login -u me -p {} example.org",
    "machine example.org login me password {}",
    "  password: {}",
    "token = {}",
    "//example.org/:_authToken={}",
    "export MY_TOKEN='{}",
]


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_secret_is_hidden_by_its_place(place, newline):
    result = redact(f"before{newline}{place.format(SECRET)}{newline}after")
    assert SECRET not in result
    assert result.startswith("before") and result.endswith("after")
    assert redact(result) == result


@pytest.mark.parametrize("place", [place for place in PLACES if "Cookie" not in place])
def test_a_secret_is_hidden_where_it_turns_up_again(place):
    assert redact(f"denied for {SECRET}.\n{place.format(SECRET)}").startswith("denied for [redacted].\n")


@pytest.mark.parametrize(
    "prefix", ["ghp_", "github_pat_", "glpat-", "hf_", "xoxb-", "sk-", "pypi-", "AIza", "eyJhbGciOiJ9."]
)
def test_well_known_shapes(prefix):
    assert redact(f"got {prefix}{SECRET * 3} back") == "got [redacted] back"


@pytest.mark.parametrize(
    "line",
    [
        "a.c:3:1: error: expected ';' before '}' token",
        "sh: syntax error near unexpected token `('",
        "SyntaxError: unexpected token: identifier",
        "token.c:12:3: error: 'key' undeclared",
        "PASS: test_open",
        "PWD=/home/me",
        "OLDPWD=/home/me",
        "SSH_AUTH_SOCK=/run/agent",
        "EBROOTLIBSECRET=/sw/libsecret/0.21",
        "TOKENIZERS_PARALLELISM=8000",
        "HF_TOKEN_PATH=/home/me/token",
        "github_token=None, github_user=None",
        'curl -H "X-Token: $MY_TOKEN"',
        "token = lexer.next()",
        "if (token == other) {",
        "sorted(names, key=len)",
        "./configure --disable-token-cache CC=gcc",
        "tokenizers/0.15.2-GCCcore-12.3.0 libsecret/0.21.4",
        "ssh://git@example.org/x.git https://example.org:8080/a@b",
        "checksum " + "0123456789abcdef" * 4,
        "FAILED test_auth.py::test_password - AssertionError",
    ],
)
def test_ordinary_output_is_left_alone(line):
    assert redact(line) == line


@pytest.mark.parametrize(
    "line",
    [
        "DB_PASSWORD=correct horse staple",
        "run --password 'correct horse staple' now",
        "export DB_PASSWORD='correct'\"'\"'horse staple'",
        "export DB_PASSWORD='correct\nhorse\nstaple'",
        "https://me:correct@horse@example.org/",
        "https://me:correct/horse@example.org/",
    ],
)
def test_awkward_passwords(line):
    assert not any(word in redact(line) for word in ("correct", "horse", "staple"))


def test_a_private_key_whole_or_cut():
    rng = random.Random(1)
    body = ["".join(rng.choices(string.ascii_letters + string.digits, k=size)) for size in (70, 70, 70, 22)]
    lines = ["-----BEGIN OPENSSH PRIVATE KEY-----", *body, "-----END OPENSSH PRIVATE KEY-----"]
    for part in (lines, lines[:3], lines[2:], lines[2:4]):
        result = redact("\n".join(["start", *part]))
        assert result.startswith("start") and not any(line in result for line in body)


def test_values_of_this_process(monkeypatch):
    monkeypatch.setenv("SITE_PASSWORD", "p@ss w/rd")
    monkeypatch.setenv("SHORT_TOKEN", "mint")
    monkeypatch.setenv("https_proxy", f"http://me:{SECRET}@proxy.example.org")
    assert redact(f"p@ss w/rd, p%40ss%20w%2Frd, {SECRET}") == "[redacted], [redacted], [redacted]"
    assert redact("mint peppermint \udcff") == "[redacted] peppermint \udcff"


def test_a_token_that_was_wrapped_or_clipped():
    token = "9f8Ee7d6C5b4a3F2e1D0c9B8a7f6E5d4"
    result = redact(f"bad {token[:14]}\n{token[14:]} and {token[:20]}", known=[token])
    assert result == "bad [redacted]\n[redacted] and [redacted]"
