#!/usr/bin/env bash
# Finds what the machine lacks, as Debian packages. Run as root, it installs all that ./check needs.

# What Qt links against and does not ship, each with its package.
QT_LIBRARIES="
libEGL.so.1:libegl1 libGL.so.1:libgl1 libglib-2.0.so.0:libglib2.0-0 libdbus-1.so.3:libdbus-1-3
libfontconfig.so.1:libfontconfig1 libfreetype.so.6:libfreetype6 libxkbcommon.so.0:libxkbcommon0
libgssapi_krb5.so.2:libgssapi-krb5-2 libbrotlidec.so.1:libbrotli1 libX11.so.6:libx11-6
libX11-xcb.so.1:libx11-xcb1 libxkbcommon-x11.so.0:libxkbcommon-x11-0
libxcb-cursor.so.0:libxcb-cursor0 libxcb-icccm.so.4:libxcb-icccm4 libxcb-image.so.0:libxcb-image0
libxcb-keysyms.so.1:libxcb-keysyms1 libxcb-randr.so.0:libxcb-randr0 libxcb-shm.so.0:libxcb-shm0
libxcb-render.so.0:libxcb-render0 libxcb-render-util.so.0:libxcb-render-util0
libxcb-shape.so.0:libxcb-shape0 libxcb-sync.so.1:libxcb-sync1 libxcb-util.so.1:libxcb-util1
libxcb-xfixes.so.0:libxcb-xfixes0 libxcb-xkb.so.1:libxcb-xkb1
"

say() { printf '%s\n' "$@" >&2; }
fail() {
    say "$*"
    exit 1
}
has() { command -v "$1" >/dev/null; }
is_mac() { [ "$(uname -s)" = Darwin ]; }
has_uv() { uv --version >/dev/null 2>&1; }
find_compiler() { command -v "${CXX:-c++}" || command -v g++ || command -v clang++; }

OLDEST_MACOS=14.4 # what the pinned Qt is built for
NAX_MACOS=26.2    # what MLX's kernels for the M5's neural accelerators need

# macos_is_at_least MAJOR.MINOR
macos_is_at_least() {
    local major minor
    IFS=. read -r major minor _ <<<"$(sw_vers -productVersion)"
    [ $((major * 100 + ${minor:-0})) -ge $((${1%.*} * 100 + ${1#*.})) ]
}

# Which of MLX's three Mac builds to install. An installer cannot choose alone: the build that is
# tagged 26.0 needs macOS 26.2.
mlx_build() {
    if macos_is_at_least $NAX_MACOS; then
        echo 26.0
    elif macos_is_at_least 15.0; then
        echo 15.0
    else
        echo 14.0
    fi
}

refuse_unsupported_system() {
    local version
    if is_mac; then
        [ "$(sysctl -n hw.optional.arm64 2>/dev/null)" = 1 ] ||
            fail "KFlash Chat needs a Mac with Apple silicon: MLX does not run on Intel Macs."
        [ "$(uname -m)" = arm64 ] ||
            fail "This shell runs under Rosetta. Start a native one with: arch -arm64 zsh"
        macos_is_at_least $OLDEST_MACOS ||
            fail "KFlash Chat needs macOS $OLDEST_MACOS or later, not $(sw_vers -productVersion)."
    else
        version=$(getconf GNU_LIBC_VERSION 2>/dev/null) || version="none 2.0"
        [ "$(echo "$version" | cut -d . -f 2)" -ge 35 ] ||
            fail "KFlash Chat needs a Linux with glibc 2.35 or later, such as Debian 12."
    fi
}

# An Intel build of Python on Apple silicon would find no MLX.
is_supported_python() {
    "$1" -c 'import platform, sys
intel = sys.platform == "darwin" and platform.machine() != "arm64"
sys.exit(intel or not (3, 11) <= sys.version_info[:2] <= (3, 13))' 2>/dev/null
}

find_python() {
    local name
    if [ -n "${PYTHON:-}" ]; then
        set -- "$PYTHON"
    else
        set -- python3 python3.{13,12,11} /opt/homebrew/bin/python3.{13,12,11}
    fi
    for name; do
        if is_supported_python "$name"; then
            "$name" -c 'import sys; print(sys.executable)'
            return
        fi
    done
    return 1
}

missing_libraries() {
    local known entry
    known=$(PATH=$PATH:/sbin ldconfig -p 2>/dev/null) || return 0
    for entry in $QT_LIBRARIES; do
        case $known in
            *"${entry%:*} "*) ;;
            *) echo "${entry#*:}" ;;
        esac
    done
}

missing_python() {
    local python
    if ! python=$(find_python); then
        has python3 || printf '%s\n' python3 python3-venv python3-dev
        return 0
    fi
    "$python" - "$(has_uv && echo uv)" <<'PYTHON'
import importlib.util, pathlib, sys, sysconfig

package = "python3.%d" % sys.version_info[1]
if not (sys.argv[1] or importlib.util.find_spec("ensurepip")):
    print(package + "-venv")
if not pathlib.Path(sysconfig.get_path("include"), "Python.h").exists():
    print(package + "-dev")
PYTHON
}

# missing_packages command|window|tests: one to a line. A Mac needs none.
missing_packages() {
    local package
    ! is_mac || return 0
    missing_python
    missing_libraries
    if has dpkg-query; then
        for package in ca-certificates fonts-dejavu-core fonts-noto-cjk fonts-noto-color-emoji; do
            [ "$(dpkg-query -W -f '${db:Status-Status}' $package 2>/dev/null)" = installed ] ||
                echo $package
        done
    fi
    if [ "$1" = tests ]; then
        has g++ || echo g++
        has clang++ || echo clang
    else
        find_compiler >/dev/null || echo g++
    fi
}

# Installs these packages, or names them. Never fails: much of the app runs without them.
provide() {
    # shellcheck disable=SC2086  # one word to a package
    set -- $1
    [ $# -gt 0 ] || return 0
    if ! has apt-get; then
        say "Some system packages are missing. Install your distribution's equivalents of: $*"
    elif [ "$(id -u)" != 0 ] || ! install_packages "$@"; then
        say "Some system packages are missing. To install them:" "" \
            "    sudo apt-get update && sudo apt-get install $*" ""
    fi
}

install_packages() {
    say "Installing system packages: $*"
    apt-get -qq update || true # one unreachable source need not stop the others
    DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "$@" >/dev/null
}

if [ "${BASH_SOURCE[0]}" = "$0" ]; then
    provide "$(missing_packages tests)"
fi
