"""Real builds in the unprivileged buildroot, and the downloads before them."""

import hashlib
import http.server
import os
import subprocess
import threading

import pytest

from orchestrator.builders.rpm import jobs
from orchestrator.diagnosis import diagnose_files, load_rules
from tests.rpm.shop import Shop, rpmbuild


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response(int(self.path[1:4]) if self.path[1].isdigit() else 200)
        self.send_header("Content-Length", "99" if "short" in self.path else "4")
        self.end_headers()
        self.wfile.write(b"data")

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as made:
        made.asked, made.url = [], f"http://127.0.0.1:{made.server_port}"
        threading.Thread(target=made.serve_forever, args=(0.02,), daemon=True).start()
        yield made
        made.shutdown()


def test_a_build_sees_nothing_of_the_host_and_nothing_of_the_last_build(site, server, monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "value")
    reach = f"(: </dev/tcp/127.0.0.1/{server.server_port})"
    install = "%install\nmkdir %{buildroot}/opt; touch %{buildroot}/opt/spool"
    site.spec(
        "owned",
        body=install + '\n%post\ntest -z "$HOST_SECRET" && touch /opt/clean',
        files="%attr(660,root,mail) /opt/spool",
    )
    checks = [
        "test -f /opt/spool -a -f /opt/clean",
        f"test ! -e '{site.root}' -a ! -e /usr/bin/gcc -a ! -w /usr/bin",
        'test "$(id -un) ${HOST_SECRET-none} %{_smp_mflags} $(cat %{SOURCE0})" = "builder none -j3 data"',
        f"if {reach}; then exit 1; fi",
    ]
    site.spec(
        "user", f"BuildRequires: owned\nSource0: {server.url}/v1#/a.txt", "%build\n" + "\n".join(checks)
    )
    site.spec("next", body=f"%build\ntest ! -e /opt/spool\n{reach}")
    plan = site.plan()
    for name in ("owned", "user", "next"):
        site.settings["network"] = name == "next"
        ending, log = site.attempt(plan, name)
        assert ending.success, log
    assert server.asked == ["/v1"]
    assert jobs.step(log[: log.index("+ umask")]) == "%build"


def test_generated_requirements_wait_for_the_set_rather_than_take_an_older_package(site):
    generate = "%generate_buildrequires\necho 'python3dist(a[x]) >= 1'\n[ ! -e /opt/a ] || echo second"
    site.spec("app", "BuildRequires: (absent if other)", generate + "\n%build\nrpm -q second")
    install = "%install\nmkdir %{buildroot}/opt; touch %{buildroot}/opt/a"
    distribution = site.root / "distribution"
    rpmbuild(site.spec("first", "Provides: python3dist(a[x]) = 1"), distribution)
    subprocess.run(["createrepo_c", "--quiet", distribution], check=True)
    site.settings["repos"] += (str(distribution),)
    site.spec("first", "Provides: python3dist(a[x]) = 1", install, "/opt/a")
    site.spec("second")
    plan = site.plan()
    ending, log = site.attempt(plan, "app")
    assert (ending.success, ending.lacks[0]) == (False, "python3dist(a[x]) >= 1"), log
    logs = list(site.root.glob("attempts/*/builder-live.log"))
    assert diagnose_files(logs, load_rules(()), failed=True).category == "missing-dependency"
    site.publish("first", "second")
    ending, log = site.attempt(plan, "app")
    assert ending.success, log


def test_a_base_package_of_the_set_is_not_hidden_by_the_kept_buildroot(site):
    for name in ("early", "late"):
        site.spec(name, body="%build\necho level=%{?level}")
    site.settings["base_packages"] = ("rpm-build", "macros")
    for level, name in enumerate(("early", "late")):
        install = f"%install\ncd %buildroot; mkdir -p etc/rpm; echo %%level {level} >etc/rpm/macros.x"
        site.spec("macros", body=install, files="/etc/rpm/macros.x")
        plan = site.plan()
        assert site.needs()[name] == {"macros"}
        site.publish("macros")
        assert f"level={level}" in site.attempt(plan, name)[1]


def test_a_build_that_makes_no_package_has_failed(site):
    spec = site.spec("foo")
    spec.write_text(spec.read_text().replace("%files", ""))
    ending, _ = site.attempt(site.plan(), "foo")
    assert (ending.success, ending.exit_code) == (False, 0)
    assert "no binary package" in ending.message


@pytest.mark.parametrize(
    ("path", "category", "transient"),
    [
        ("404", "download", False),
        ("503", "download", True),
        ("short", "download", True),
        ("wrong", "checksum", False),
    ],
)
def test_a_failed_download_is_diagnosed_and_leaves_no_file(shop, server, path, category, transient):
    spec = shop.spec("foo", f"Source0: {server.url}/{path}")
    spec.with_name("sources").write_text(f"SHA512 (wrong) = {hashlib.sha512(b'other').hexdigest()}\n")
    work = shop.work(shop.plan(), "foo")
    assert not shop.builder.fetch(work, shop.host)
    diagnosis = diagnose_files(shop.builder.logs(work.directory), load_rules(()), failed=True)
    assert (diagnosis.category, diagnosis.transient) == (category, transient)
    assert os.listdir(shop.inputs / "downloads") == []


def test_a_source_comes_through_the_host_when_this_machine_cannot_get_it(shop, server):
    cut_off = Shop(shop.root, setup=f"unset no_proxy NO_PROXY; export http_proxy=nothing://{server.url[7:]}")
    shop.spec("foo", f"Source0: {server.url}/a.txt")
    work = shop.work(shop.plan(), "foo")
    shop.host.is_local, shop.host.offline = False, True
    assert not cut_off.builder.fetch(work, shop.host)
    shop.host.offline = False
    assert cut_off.builder.fetch(work, shop.host)
    cut_off.host.close()
    assert [path.read_text() for path in (shop.inputs / "downloads").iterdir()] == ["data"]


@pytest.mark.parametrize(
    ("log", "lacks"),
    [
        ("No matching package to install: 'pkgconfig(a) >= 1'\r\n", ("pkgconfig(a) >= 1",)),
        ("  - package python3-a-1.0-1.fc42.noarch is filtered out by exclude filtering\n", ("python3-a",)),
        ("DEBUG util.py:461:  No match for argument: (a or b)\n", ("(a or b)",)),
        ("  - nothing provides liba.so.1()(64bit) needed by b-1-1.x86_64\n", ("liba.so.1()(64bit)",)),
        ("Executing(%check): sh\nNo match for argument: a\nerror: Bad exit status from x (%check)\n", ()),
    ],
)
def test_only_dnfs_words_say_what_is_lacking(tmp_path, log, lacks):
    (tmp_path / "root.log").write_text(log)
    assert jobs.lacks([tmp_path / "root.log"]) == lacks


def test_a_refused_sandbox_is_explained(tmp_path):
    (tmp_path / "log").write_text("bwrap: Can't mount proc on /proc: Operation not permitted\n")
    assert "user namespaces" in diagnose_files([tmp_path / "log"], load_rules(()), failed=True).advice
