"""Specs, source RPMs, folders and git commits; and what counts as a change."""

import codecs
import shutil
import subprocess

import pytest

from orchestrator.model.errors import InputError
from orchestrator.model.protocols import Earlier
from tests.rpm.shop import rpmbuild, write_spec


def with_source(shop, name="foo", head=""):
    spec = shop.spec(name, f"Source0: %{{name}}.txt\n{head}")
    spec.with_name(f"{name}.txt").write_text("one")
    return spec


def digest(shop, *recipes, **request):
    (build,) = shop.plan(*recipes, **request).builds
    return build.digest


def git(folder, *words):
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    return subprocess.check_output(["git", "-C", folder, *identity, *words], text=True).strip()


def commit(folder):
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "change"]):
        git(folder, *words)
    return git(folder, "rev-parse", "HEAD")


def test_a_recipe_is_the_same_however_it_arrives(shop):
    spec = with_source(shop)
    expected = digest(shop, spec)
    (srpm,) = rpmbuild(spec, shop.root / "top", "-bs")
    assert digest(shop, srpm) == digest(shop, srpm.parent) == digest(shop, spec, spec.parent) == expected
    assert digest(shop, f"{spec.parent.as_uri()}#{commit(spec.parent)}") == expected
    for folder, path in (("SPECS", spec), ("SOURCES", spec.with_name("foo.txt"))):
        (shop.root / "tree" / folder).mkdir(parents=True)
        shutil.copy(path, shop.root / "tree" / folder)
    assert digest(shop, shop.root / "tree") == expected
    spec.write_bytes(codecs.BOM_UTF8 + spec.read_bytes().replace(b"\n", b"\r\n"))
    assert digest(shop, spec) == expected


def test_a_git_url_builds_the_commit_that_it_names(shop):
    spec = with_source(shop)
    old, first = digest(shop), commit(spec.parent)
    git(spec.parent, "tag", "-am", "one", "v1")
    spec.with_name("foo.txt").write_text("two")
    commit(spec.parent)
    url = spec.parent.as_uri()
    assert digest(shop, f"{url}#{first[:8]}") == digest(shop, f"{url}#v1") == old
    assert digest(shop, f"{url}#HEAD") == digest(shop, spec) != old
    assert shop.plan(f"{url}#v1").builds[0].recipe == f"{url}#{first}:foo.spec"
    for word, message in (
        (url, "names no commit"),
        (f"{url}#nope", "no commit nope"),
        (f"{url}x#v1", "git fetch"),
    ):
        with pytest.raises(InputError, match=message):
            shop.plan(word)


def test_a_checkout_cannot_take_our_own_files_for_its_sources(shop):
    spec = shop.spec("foo", f"Source0: link\nSource1: {(shop.root / 'private').as_uri()}".replace("%", "%%"))
    (shop.root / "private").write_text("ours")
    spec.with_name("link").symlink_to(shop.root / "private")
    assert shop.plan().builds[0].details["missing"] == []
    (build,) = shop.plan(f"{spec.parent.as_uri()}#{commit(spec.parent)}").builds
    assert len(build.details["missing"]) == 2


def test_only_a_change_or_an_order_rebuilds_a_published_package(shop):
    spec = with_source(shop, head="%bcond_with extra")
    shop.spec("bar", "BuildRequires: foo")
    shop.publish("foo", "bar")
    assert (shop.plan().builds, shop.plan().installed) == ((), ("bar", "foo"))
    assert shop.needs(rebuild=("bar",)) == {"bar": set()}
    assert shop.needs(rpm_with=("extra",)) == {"foo": set()}
    assert shop.plan(rpm_with=("extra",)).affected == {"foo": ("bar",)}
    for path in (spec, spec.with_name("foo.txt")):
        before = path.read_text()
        path.write_text(before + "\n")
        assert shop.needs() == {"foo": set()}
        path.write_text(before)
    assert shop.needs() == {}
    next(shop.repo.glob("*-bar/*.src.rpm")).unlink()
    assert shop.needs() == {"bar": set()}


def test_a_large_source_that_changes_in_place_is_noticed(shop):
    source = with_source(shop).with_name("foo.txt")
    source.write_bytes(b"a" * (2 << 20))
    before = digest(shop)
    assert digest(shop) == before
    source.write_bytes(b"b" * (2 << 20))
    assert digest(shop) != before


def test_what_the_last_build_provided_orders_the_next(shop):
    install = "%install\nmkdir -p %{buildroot}/usr/bin; touch %{buildroot}/usr/bin/tool"
    shop.spec("foo", body=install, files="/usr/bin/*")
    shop.spec("bar", "BuildRequires: /usr/bin/tool")
    assert shop.needs()["bar"] == set()
    shop.publish("foo")
    assert shop.plan().builds[0].uses == ("foo",)
    shop.spec("foo", body=install, files="/usr/bin/*", version="2")
    assert shop.needs()["bar"] == {"foo"}


def test_planning_again_takes_edits_and_falls_back_on_the_frozen_inputs(shop):
    spec = with_source(shop)
    plan = shop.plan()
    shop.builder.freeze(plan, shop.host, shop.inputs)
    earlier = Earlier(plan, shop.inputs, frozenset(), frozenset())
    spec.with_name("foo.txt").write_text("two")
    assert digest(shop, earlier=earlier) != plan.builds[0].digest
    spec.with_name("foo.txt").unlink()
    assert digest(shop, earlier=earlier) == plan.builds[0].digest
    shutil.rmtree(shop.specs)
    (build,) = shop.plan(earlier=earlier).builds
    assert (build.digest, build.recipe) == (plan.builds[0].digest, str(spec))


def test_a_file_that_changes_during_planning_is_not_frozen(shop):
    spec = with_source(shop)
    plan = shop.plan()
    spec.with_name("foo.txt").write_text("two")
    with pytest.raises(InputError, match="changed while"):
        shop.builder.freeze(plan, shop.host, shop.inputs)
    assert list(shop.inputs.iterdir()) == []


def test_a_source_behind_a_condition_is_taken_along(shop):
    spec = shop.spec("foo", "%if 0%{?elsewhere}\nPatch0: %{name}-fix.patch\nPatch1: absent.patch\n%endif")
    spec.with_name("foo-fix.patch").write_text("")
    spec.with_name("notes.txt").write_text("")
    assert set(shop.plan().builds[0].inputs) == {"foo.spec", "foo-fix.patch"}


def test_a_spec_outranks_an_old_source_rpm_and_another_architecture_is_left_out(shop):
    rpmbuild(shop.spec("foo"), shop.specs / "old", "-bs")
    spec = shop.spec("foo", "Release: %autorelease", files="%changelog\n%autochangelog", version="2")
    spec.write_text(spec.read_text().replace("Release: 1\n", ""))
    shop.spec("bar", "ExclusiveArch: m68k")
    plan = shop.plan()
    assert [build.recipe for build in plan.builds] == [str(spec)]
    assert len(plan.notes) == 2


def test_bad_input_is_named(shop):
    spec = shop.spec("foo", "%bcond_with cuda")
    (srpm,) = rpmbuild(spec, shop.root / "top", "-bs")
    srpm.write_bytes(srpm.read_bytes()[:-40])
    (shop.root / "empty").mkdir()
    cases = [
        ([shop.root / "no.spec"], {}, "no.spec does not exist"),
        ([shop.root / "empty"], {}, "holds no .spec"),
        ([srpm], {}, "is damaged"),
        ([write_spec(shop.root, "bad", "Nonsense: 1")], {}, "bad.spec: line 6: Unknown tag: Nonsense"),
        (
            [write_spec(shop.root, "crash", "%(kill -SEGV $PPID)"), spec],
            {},
            "^[^\n]*crash.spec: rpm crashed[^\n]*$",
        ),
        ([spec, write_spec(shop.root, "foo", version="2")], {}, "foo has more than one recipe"),
        ([spec], {"rpm_with": ("cdua",)}, "no spec has such a switch"),
        ([spec], {"rpm_with": ("a b",)}, "is not a switch"),
        ([spec], {"rpm_with": ("cuda",), "rpm_without": ("cuda",)}, "contradicts"),
        ([spec], {"rebuild": ("fo",)}, "no recipe has that name"),
    ]
    for recipes, request, message in cases:
        with pytest.raises(InputError, match=message):
            shop.plan(*recipes, **request)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"repos": ("relative/folder",)}, "is not a repository"),
        (
            {"repos": ("http://me:secret@mirror.invalid/el9",)},
            "^http://mirror.invalid/el9 .* neither encrypted",
        ),
        ({"repos": ("/etc/a.repo",), "chroot": "x"}, "only URLs"),
        ({"base_packages": ()}, "names no package"),
        ({"macros": {"%dist": "x"}}, "not a macro's name"),
    ],
)
def test_bad_settings_are_named(shop, settings, message):
    shop.settings |= settings
    with pytest.raises(InputError, match=message):
        shop.plan(shop.spec("foo"))
