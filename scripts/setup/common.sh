# shellcheck shell=bash
# What scripts/test and scripts/demo share. Every step does nothing when its result is already there.

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd -P)
CACHE=$ROOT/.cache
VENV=$ROOT/.venv
unset PYTHONDONTWRITEBYTECODE # .venv is installed uncompiled, and every eb call would compile it anew
# shellcheck source=scripts/setup/system.sh
. "$ROOT/scripts/setup/system.sh"

# logged NAME MESSAGE COMMAND...: steps run side by side, so their output is shown only if they fail.
logged() {
    local log=$CACHE/setup/$1.log
    mkdir -p "$CACHE/setup"
    say "$2"
    "${@:3}" >"$log" 2>&1 </dev/null && return
    say "$(tail -n 15 "$log")"
    say "That failed: $2. The whole output is in $log"
    return 1
}

# A Python that can make virtual environments and compile extensions. The system's own comes first:
# other users can run it, and one under a home folder they often cannot.
find_python() {
    local python check='import ensurepip, os, sys, sysconfig
sys.exit(sys.version_info < (3, 11) or not os.path.exists(sysconfig.get_path("include") + "/Python.h"))'
    local pythons=({/usr/bin/,}python3{,.11,.12,.13,.14})
    [ -z "${PYTHON:-}" ] || pythons=("$PYTHON")
    for python in "${pythons[@]}"; do
        "$python" -c "$check" 2>/dev/null && echo "$python" && return
    done
    return 1
}

install_python() {
    local name=python3
    if [ -x "$VENV/bin/python" ] || find_python >/dev/null; then return; fi
    case $(family) in
        debian)
            grep -qx 'VERSION_ID="22.04"' /etc/os-release && name=python3.11
            install_packages "$name-venv" "$name-dev" ca-certificates
            ;;
        rhel | fedora)
            grep -qE '^VERSION_ID="?[89]\b' /etc/os-release && name=python3.11
            install_packages "$name-pip" "$name-devel"
            ;;
    esac
    find_python >/dev/null && return
    say "Install Python 3.11 or newer with its venv module and headers, or name one: PYTHON=/path/to/python3"
    return 1
}

fill_venv() {
    [ -x "$VENV/bin/pip" ] || "$(find_python)" -m venv "$VENV" || return
    # Python compiles what it imports; compiling everything now would double the wait.
    (cd "$ROOT" && "$VENV/bin/python" -m pip install --no-compile -c requirements.lock -e "$1")
}

# make_venv [EXTRA]: .venv, with this checkout and the locked versions of what it needs.
make_venv() {
    local stamp=$VENV/installed-${1:-base} wanted
    wanted=$(cat "$ROOT/pyproject.toml" "$ROOT/requirements.lock" - <<<"$ROOT" | cksum)
    [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ] || return 0
    logged venv "Installing the Python packages in .venv" fill_venv ".${1:+[$1]}" && echo "$wanted" >"$stamp"
}
