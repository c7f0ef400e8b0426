# shellcheck shell=bash
# The tools that the tests take from conda-forge, because distributions lack them or cannot have them beside Lmod.

TOOLS=$CACHE/tools

# conda_tool NAME PACKAGE...: an environment in .cache/tools/NAME.
conda_tool() {
    local conda
    conda=$(type -P micromamba || type -P mamba || type -P conda) || return
    rm -rf "${TOOLS:?}/$1"
    "$conda" create -y -p "$TOOLS/$1" --override-channels -c conda-forge "${@:2}"
}

# What RHEL 8 hosts have: the oldest Python and EasyBuild that the agent supports.
old_easybuild() {
    conda_tool py36 python=3.6 pip &&
        "$TOOLS/py36/bin/python" -m pip install easybuild-{framework,easyblocks}==4.9.4
}

make_tools() {
    if [ -x "$TOOLS/py36/bin/eb" ] && [ -x "$TOOLS/envmod/bin/modulecmd" ]; then return; fi
    if ! present 'micromamba|mamba|conda'; then
        say "Install micromamba, mamba or conda: some tests need Python 3.6 and Environment Modules from conda-forge."
        return 1
    fi
    logged py36 "Installing Python 3.6 with EasyBuild 4 in .cache/tools" old_easybuild &&
        logged envmod "Installing Environment Modules in .cache/tools" conda_tool envmod environment-modules
}
