from orchestrator.model.resources import Platform
from tests.rpm.shop import Shop


def findings(shop):
    return {(each.build, each.message, each.blocking) for each in shop.plan(check=True).problems}


def test_it_names_what_nothing_can_provide(site):
    met = "gcc >= 1, /usr/bin/make, /bin/sh, (absent or make), (absent if other), tool"
    site.spec("app", f"BuildRequires: {met}, absent, gcc >= 2, pkgconfig(later)\nSource0: gone.tar")
    site.spec("tool", "Requires: runtime\nSource0: %{pypi_nonesuch tool}")
    site.spec("self", "BuildRequires: self")
    site.settings["base_packages"] = ("rpm-build", "tool", "no-base")
    assert findings(site) == {
        (None, "Nothing provides the base package no-base", True),
        ("app", "Nothing provides absent", True),
        ("app", "Nothing provides gcc >= 2", True),
        ("app", "Nothing provides runtime", True),
        (
            "app",
            "Nothing provides pkgconfig(later) yet; app will wait to see whether another build does",
            False,
        ),
        ("app", "The source gone.tar is missing", True),
        ("tool", "The source %{pypi_nonesuch tool} has an unknown macro", True),
        ("self", "Nothing provides self", True),
    }
    assert not site.repo.exists()


def test_a_lone_build_has_nobody_to_wait_for(site, base_repo):
    (site.root).mkdir()
    (site.root / "base.repo").write_text(f"[base]\nname=base\nbaseurl={base_repo.as_uri()}\n")
    site.settings["repos"] = (str(site.root / "base.repo"),)
    site.spec("app", "BuildRequires: gcc pkgconfig(later)")
    assert findings(site) == {("app", "Nothing provides pkgconfig(later)", True)}


def test_repositories_that_are_absent_or_unreadable_block(shop):
    shop.spec("app")
    assert findings(shop) == {(None, "here has no dnf repository to make a buildroot from", True)}
    shop.settings["repos"] = (str(shop.root / "nowhere"),)
    ((_, message, blocking),) = findings(shop)
    assert blocking and "cannot read the repositories" in message and "nowhere" in message


def test_it_never_publishes_over_a_foreign_index_or_another_chroot(shop):
    shop.spec("app")
    (shop.repo / "repodata").mkdir(parents=True)
    assert any("another tool's repository" in message for _, message, _ in findings(shop))
    shop.publish("app")
    shop.settings["chroot"] = "nonesuch-1-x86_64"
    assert any("not for nonesuch-1-x86_64" in message for _, message, _ in findings(shop))


def test_a_host_needs_the_tools_and_the_architecture(shop, tmp_path):
    shop.spec("app")
    plan, platform = shop.plan(), shop.host.facts().platform
    assert set(shop.builder.survey(shop.host)[0]) == {"rpm", "dnf", "bwrap"}
    assert shop.builder.check_host(plan, shop.host, platform, None) == []
    (problem,) = shop.builder.check_host(plan, shop.host, Platform("os", "m68k", "cpu"), None)
    assert "is m68k" in problem.message
    bare = Shop(tmp_path, setup="PATH=/nonexistent")
    bare.settings["chroot"] = "fedora-rawhide-x86_64"
    assert [each.message for each in bare.builder.survey(bare.host)[1]] == [
        "here has no rpm",
        "here has no mock",
    ]
    bare.host.close()
