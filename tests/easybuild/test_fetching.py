import threading

from tests.easybuild.support import cache_source, with_source


def last_diagnosis(build):
    diagnosis = build["attempts"][-1]["diagnosis"]
    return diagnosis["category"], diagnosis["transient"]


def test_an_unreliable_server(lab, web):
    lab.configure("retry_wait = '0.1s'\n")
    web.scripts = {
        "slow.txt": [("slow", b"payload")],
        "dropped.txt": [("drop", b"payload"), b"payload"],
        "busy.txt": [503] * 6 + [b"payload"],
        "gone.txt": [404],
        "cut.txt": [("drop", b"payload")],
        "mended.txt": [b"payload"],
        "wrong.txt": [b"other"],
    }
    for name in web.scripts:
        # Without a checksum only the length shows that a download was cut short.
        with_source(lab, name[:-4], urls=[web.url], extra="checksums = []" if name == "dropped.txt" else "")
    mended = cache_source(lab, "mended", b"junk")
    cache_source(lab, "wrong", b"junk")

    builds = lab.builds("submit", lab.recipes, status=1)
    for name in ("slow", "dropped", "busy", "mended"):
        assert (lab.prefix / f"software/{name}/1/{name}.txt").read_bytes() == b"payload"
    assert builds["busy/1"]["attempts"][0]["diagnosis"]["transient"]
    assert last_diagnosis(builds["cut/1"]) == ("download", True)
    assert last_diagnosis(builds["gone/1"]) == ("download", False)
    assert last_diagnosis(builds["wrong/1"]) == ("checksum", False)
    assert [web.requests.count(f"{name}.txt") for name in ("gone", "mended", "wrong")] == [1, 1, 1]
    assert [path.read_bytes() for path in mended.parent.glob("*.corrupt-*")] == [b"junk"]
    left = {path.name for path in (lab.prefix / "sources").rglob("*") if path.is_file()}
    assert not left & {"cut.txt", "wrong.txt"} and not list((lab.prefix / "sources").glob(".*"))


def test_sources_come_in_parallel_and_ahead_of_their_builds(lab, web):
    both = threading.Barrier(2, action=(lab.root / "fetched").touch, timeout=60)
    web.scripts = {"left.txt": [(both.wait, b"payload")], "right.txt": [(both.wait, b"other"), 404]}
    lab.recipe("base", run=[f"timeout 60 sh -c 'until [ -e {lab.root}/fetched ]; do sleep 0.05; done'"])
    for name in ("left", "right"):
        with_source(lab, name, urls=[web.url], needs=["base"])
    builds = lab.builds("submit", lab.recipes, status=1)
    states = {name: build["state"] for name, build in builds.items()}
    assert states == {"base/1": "succeeded", "left/1": "succeeded", "right/1": "failed"}


def test_an_offline_host_gets_its_sources_from_this_machine(lab, web, pool):
    pool.add("node")
    # The host's own downloads would go to a port where nothing listens.
    setup = f"{lab.setup}\nunset no_proxy\nexport http_proxy=http://127.0.0.1:{pool.add('closed').port}"
    pool["closed"].stop()
    lab.configure(pool.host_table("node", setup=setup, offline=True))
    web.scripts = {"left.txt": [b"payload"], "right.txt": [b"payload"]}
    with_source(lab, "left", urls=[web.url]), with_source(lab, "right", urls=[web.url])
    cache_source(lab, "right", b"junk")
    said = lab.run("submit", "--dry-run", lab.recipes).stdout
    assert "left.txt" in said and "right.txt" in said and not web.requests

    lab.run("submit", lab.recipes)
    assert sorted(web.requests) == ["left.txt", "right.txt"]
    assert (lab.prefix / "sources/r/right/right.txt").read_bytes() == b"payload"
