# shellcheck shell=bash
# Installs the system's packages, on the Debian and RHEL families.

say() { printf '%s\n' "$*" >&2; }

family() {
    local ID='' ID_LIKE=''
    eval "$(grep -sE '^ID(_LIKE)?=' /etc/os-release)"
    case " $ID $ID_LIKE " in
        *" debian "* | *" ubuntu "*) echo debian ;;
        *" rhel "* | *" centos "*) echo rhel ;;
        *" fedora "*) echo fedora ;;
        *) echo other ;;
    esac
}

find_lmod() {
    local path
    for path in "${LMOD_CMD:-}" /usr/share/lmod/{lmod/,}libexec/lmod; do
        [ -x "$path" ] && echo "$path" && return
    done
    return 1
}

present() {
    local choice choices
    IFS='|' read -ra choices <<<"$1"
    for choice in "${choices[@]}"; do
        case $choice in
            lmod) find_lmod ;;
            /*) compgen -G "$choice" ;;
            *) PATH=$PATH:/usr/sbin:/sbin type -P "$choice" ;;
        esac >/dev/null && return
    done
    return 1
}

# missing_packages GROUP...: one package a line.
missing_packages() {
    local group sign debian rhel family
    family=$(family)
    while read -r group sign debian rhel; do
        [[ " $* " == *" $group "* && -n $sign ]] && ! present "$sign" || continue
        case $family in
            rhel | fedora) echo "$rhel" ;;
            *) echo "$debian" ;;
        esac
    done <"$ROOT/scripts/setup/packages.txt"
}

as_root() {
    if [ "$EUID" = 0 ]; then "$@"; else sudo "$@"; fi
}

can_be_root() {
    [ "$EUID" = 0 ] || sudo -n true 2>/dev/null || { [ -t 0 ] && present sudo && sudo -v; }
}

# The services that these packages bring. Tests start private servers, so the system's own stay off.
services_of() {
    local package
    for package; do
        case $package in
            openssh-server) echo ssh sshd ;;
            munge) echo munge ;;
            *slurmctld | *slurmd) echo "${package#slurm-}" ;;
        esac
    done | xargs
}

apt_install() (
    services=$(services_of "$@")
    policy=/usr/sbin/policy-rc.d
    # Debian starts a service as it installs it, unless this file objects.
    if [ -n "$services" ] && [ ! -e $policy ]; then
        trap 'as_root rm -f $policy' EXIT
        printf '#!/bin/sh\nfor word; do case "${word%%.*}" in %s) exit 101 ;; esac; done\n' "${services// /|}" |
            as_root install /dev/stdin $policy
    fi
    as_root apt-get -q update # one broken source must not stop us: the install has the last word
    as_root env DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
        apt-get -q -y -o DPkg::Lock::Timeout=120 install --no-install-recommends --no-remove "$@"
)

dnf_install() {
    local repos=()
    if [ "$(family)" = rhel ]; then
        # Lmod, Slurm, fish and Chromium are in EPEL, which builds on the CodeReady repository.
        rpm -q epel-release || as_root dnf -y install epel-release
        mapfile -t repos < <(dnf -q repolist --all |
            awk '$1 ~ /^(crb|powertools|codeready-builder-.*[0-9]-rpms)$/ { print "--enablerepo=" $1 }')
    fi
    as_root dnf -y --setopt=install_weak_deps=False "${repos[@]}" install "$@"
}

disable_services() {
    local service
    for service in $(services_of "$@"); do
        as_root systemctl disable "$service.service" 2>/dev/null || true
    done
}

# install_packages PACKAGE...
install_packages() {
    local tool=dnf command='dnf install' status=0
    case $(family) in
        debian) tool=apt command='apt-get install --no-install-recommends' ;;
        rhel) command='dnf install epel-release && crb enable && dnf install' ;;
        other)
            say "Install your system's equivalents of these Debian packages, then run this again: $*"
            return 1
            ;;
    esac
    if can_be_root; then
        logged packages "Installing $*" "${tool}_install" "$@" || status=$?
        disable_services "$@"
        [ $status = 0 ] && return
    fi
    say "Some packages are missing. Have this run as root, then try again:"
    say "    $command $*"
    return 1
}

# install_groups GROUP...: what packages.txt lists and this machine lacks.
install_groups() {
    local packages
    mapfile -t packages < <(missing_packages "$@")
    [ ${#packages[@]} = 0 ] || install_packages "${packages[@]}"
}
