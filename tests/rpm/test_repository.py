"""Publishing, and each build's view of what is published."""

import gzip
import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from orchestrator.model.attempt import Ending
from tests.rpm.shop import Shop, subpackage

GOOD = Ending(success=True)


def indexed(repo):
    """The binary packages that dnf would find, each as its folder's build and its name."""
    primary = re.search(r'href="([^"]*primary[^"]*)"', (repo / "repodata/repomd.xml").read_text())[1]
    paths = re.findall(r'<location href="([^"]*)"', gzip.decompress((repo / primary).read_bytes()).decode())
    assert all((repo / path).is_file() for path in paths)
    return sorted(path.rsplit("-", 2)[0].lstrip("0") for path in paths if not path.endswith(".src.rpm"))


def seen_by(shop, plan, name):
    work = shop.work(plan, name)
    for _ in range(2):
        shop.builder.ship(work, shop.host)
    return indexed(Path(work.host_directory, "repo"))


def test_a_rebuild_of_the_same_version_replaces_all_its_packages(shop):
    shop.spec("foo", body=subpackage("extra"))
    shop.publish("foo")
    assert indexed(shop.repo) == ["1-foo/foo", "1-foo/foo-extra"]
    shop.spec("foo")
    shop.publish("foo")
    assert indexed(shop.repo) == ["2-foo/foo"]
    assert f"baseurl={shop.repo.as_uri()}\n" in (shop.repo / "lab.repo").read_text()
    packages = json.loads((shop.repo / "00000002-foo/results.json").read_text())["packages"]
    assert {"name": "foo", "epoch": None, "version": "1", "release": "1", "arch": "src"} in packages


def test_two_runs_publish_from_many_threads_and_each_attempt_once(shop):
    names = [f"p{number}" for number in range(4)]
    for name in names:
        shop.spec(name)
    plan = shop.plan()
    works = [shop.made(plan, name) for name in names]
    other = Shop(shop.root)
    calls = [(run.builder, work) for work in works for run in (shop, other)]
    with ThreadPoolExecutor(8) as pool:
        endings = list(pool.map(lambda call: call[0].accept(call[1], GOOD), calls))
    other.host.close()
    assert all(ending.success for ending in endings) and "p0" in endings[0].provides
    assert sorted(path.partition("/")[2] for path in indexed(shop.repo)) == names
    assert len(list(shop.repo.glob("0*"))) == 4


def test_a_publication_that_breaks_off_changes_nothing_and_can_be_repeated(shop):
    shop.spec("foo")
    shop.publish("foo")
    shop.spec("foo", version="2")
    work = shop.made(shop.plan(), "foo")
    broken = Shop(shop.root, setup="PATH=/nonexistent")
    ending = broken.builder.accept(work, GOOD)
    broken.host.close()
    assert not ending.success and "could not be published" in ending.message
    assert indexed(shop.repo) == ["1-foo/foo"]
    assert shop.needs() == {"foo": set()}
    assert shop.builder.accept(work, GOOD).success
    assert indexed(shop.repo) == ["2-foo/foo"]


def test_failed_and_damaged_results_are_not_published(shop):
    shop.spec("foo")
    work = shop.made(shop.plan(), "foo")
    assert not shop.builder.accept(work, Ending(exit_code=0)).success
    package = next(work.directory.glob("*.rpm"))
    package.write_bytes(package.read_bytes()[:-1])
    assert "not the file that was built" in shop.builder.accept(work, GOOD).message
    assert not shop.repo.exists()


def test_a_build_does_not_see_what_the_run_is_about_to_replace(shop):
    for name in ("foo", "other"):
        shop.spec(name)
    shop.publish("foo", "other")
    plan = shop.plan(shop.spec("foo", version="2"), shop.spec("bar"))
    assert seen_by(shop, plan, "bar") == ["2-other/other"]
    assert seen_by(shop, plan, "foo") == ["1-foo/foo", "2-other/other"]
    shop.publish("foo")
    assert seen_by(shop, plan, "bar") == ["2-other/other", "3-foo/foo"]


def test_a_bootstrap_pass_serves_builds_and_never_users(shop):
    shop.spec("a", "%bcond_with bootstrap\nBuildRequires: %{!?with_bootstrap:b} x")
    shop.spec("b", "BuildRequires: a")
    shop.settings["bootstrap"] = {"a": "bootstrap"}
    plan = shop.plan()
    assert seen_by(shop, plan, "a~bootstrap") == []
    shop.publish("a~bootstrap")
    assert indexed(shop.repo) == []
    assert shop.needs() == {"b": set(), "a": {"b"}}
    assert seen_by(shop, plan, "b") == seen_by(shop, shop.plan(), "b") == ["1-a~bootstrap/a"]
    shop.publish("b", "a")
    assert seen_by(shop, plan, "b") == indexed(shop.repo) == ["2-b/b", "3-a/a"]
