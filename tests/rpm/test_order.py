"""The order, from real specs read by rpm."""

import pytest

from orchestrator.builders.rpm.order import Package, Source, arrange
from orchestrator.model.errors import InputError
from tests.rpm.shop import subpackage

SWITCHED = "%bcond_with bootstrap\n%if %{without bootstrap}\nBuildRequires: {}\n%endif"


def unless_bootstrap(requirement):
    return SWITCHED.replace("{}", requirement)


def test_each_kind_of_requirement_finds_its_provider(shop):
    listed = "%{_libdir}/pkgconfig/foo.pc\n%attr(755,root,root) /usr/bin/foo-config\n%{_libdir}/cmake/Foo/"
    body = subpackage("devel", files=listed) + subpackage("-n python3-Foo_bar")
    shop.spec("foo", "Epoch: 1\nProvides: virtual = 3", body, version="2.0")
    found = [
        "foo-devel",
        "foo-devel%{?_isa} >= 1:2.0",
        "foo = 1:2.0-1",
        "virtual < 4",
        "(other or foo)",
        "(other and foo)",
        "(foo >= 1:1 with foo < 1:3)",
        "(foo if other)",
        "pkgconfig(foo) >= 2",
        "cmake(Foo)",
        "python3dist(foo-bar)",
        "/usr/bin/foo-config",
    ]
    missed = ["foo > 1:2.0", "virtual >= 4", "(other if foo)", "(foo >= 1:1 with foo < 1:2)", "/usr/bin/make"]
    names = {text: f"bar{number}" for number, text in enumerate(found + missed)}
    for text, name in names.items():
        shop.spec(name, f"BuildRequires: {text}")
    needs = shop.needs()
    assert [text for text, name in names.items() if needs[name] == {"foo"}] == found


def test_runtime_requirements_count_only_for_those_who_install_the_package(shop):
    shop.spec("app", "BuildRequires: tool")
    shop.spec("tool", "Requires: data", subpackage("doc", "Requires: viewer"))
    shop.spec("data", "Requires(post): helper\nRecommends: viewer")
    shop.spec("helper")
    shop.spec("viewer")
    needs = shop.needs()
    assert needs["app"] == {"tool", "data", "helper"}
    assert needs["tool"] == set()


def test_one_specs_macros_do_not_reach_the_next(shop):
    shop.spec("a", "%global wanted c\n%{lua: shared = 'c'}")
    shop.spec("b", "BuildRequires: %{?wanted} %{lua: print(shared or 'other')}")
    shop.spec("c")
    assert shop.needs()["b"] == set()


def test_switches_macros_and_included_files_change_the_order(shop):
    head = "%bcond_with cuda\n%bcond_without docs\nSource1: needs.inc\n%include %{SOURCE1}\n"
    spec = shop.spec("app", head + "BuildRequires: %{?with_cuda:cuda} %{?with_docs:docs} %{?site_need}")
    spec.with_name("needs.inc").write_text("BuildRequires: included\n")
    for name in ("cuda", "docs", "included", "local"):
        shop.spec(name)
    assert shop.needs()["app"] == {"docs", "included"}
    shop.settings["macros"] = {"site_need": "local"}
    assert shop.needs(rpm_with=("cuda",), rpm_without=("docs",))["app"] == {"cuda", "included", "local"}


@pytest.mark.parametrize(
    ("chroot", "expected"),
    [("fedora-rawhide-x86_64", {"new"}), ("fedora-39-x86_64", set()), ("rocky+epel-9-aarch64", {"old"})],
)
def test_conditions_follow_the_chroot(shop, chroot, expected):
    shop.spec("app", "%if 0%{?fedora} >= 41\nBuildRequires: new\n%endif\nBuildRequires: %{?rhel:old} x")
    shop.spec("new")
    shop.spec("old")
    shop.settings["chroot"] = chroot
    assert shop.needs()["app"] == expected


def test_an_alternative_or_the_package_itself_makes_no_cycle(shop):
    shop.spec("a", "BuildRequires: (b or other), a")
    shop.spec("b", "BuildRequires: a")
    assert shop.needs() == {"a": set(), "b": {"a"}}


def test_a_cycle_stays_until_a_bootstrap_pass_is_declared(shop):
    shop.spec("a", unless_bootstrap("b"))
    shop.spec("b", "BuildRequires: a")
    shop.spec("user", "BuildRequires: b")
    assert shop.needs() == {"a": {"b"}, "b": {"a"}, "user": {"b"}}
    assert 'bootstrap = { "a" = "bootstrap" }' in shop.plan().notes[0]
    shop.settings["bootstrap"] = {"a": "bootstrap"}
    assert shop.needs() == {"a~bootstrap": set(), "b": {"a~bootstrap"}, "a": {"b"}, "user": {"a", "b"}}
    assert shop.plan().notes == ()


def test_a_bootstrap_pass_is_built_only_for_a_cycle(shop):
    shop.spec("a", unless_bootstrap("other"))
    shop.spec("compiler", "%bcond_without self\n%if %{with self}\nBuildRequires: compiler\n%endif")
    shop.settings["bootstrap"] = {"a": "bootstrap", "compiler": "without self", "absent": "x"}
    assert shop.needs() == {"a": set(), "compiler~bootstrap": set(), "compiler": {"compiler~bootstrap"}}


def test_a_bootstrap_switch_that_does_not_help_is_named(shop):
    shop.spec("a", "%bcond_with bootstrap\nBuildRequires: b")
    shop.spec("b", "BuildRequires: a")
    shop.settings["bootstrap"] = {"a": "bootstrap"}
    assert "switch of a~bootstrap must turn off" in shop.plan().notes[0]
    shop.settings["bootstrap"] = {"b": "bootstrap"}
    with pytest.raises(InputError, match="b has no switch bootstrap"):
        shop.plan()


def test_a_long_chain_of_devel_packages_has_one_edge_a_link():
    def link(number):
        before = (f"p{number - 1}",) if number else ()
        return Source(f"p{number}", (Package(f"p{number}", (f"p{number}",), before),), before)

    order = arrange([link(number) for number in range(3000)], ["rpm-build"])
    assert sum(len(needs.certain) for needs in order.needs.values()) == 2999
