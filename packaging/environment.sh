# Sourced by ./run and ./check, with $root set. Written for the bash 3.2 that macOS ships.
# shellcheck shell=bash

# shellcheck source=packaging/system.sh
. "${root:?}/packaging/system.sh"

venv=$root/.venv
unset PYTHONDONTWRITEBYTECODE # without bytecode, every start takes seconds

# set_up command|window|tests. Leaves stdin and stdout to the program that follows.
set_up() {
    local stamp=$venv/set-up-app extras=
    if [ "$1" = tests ]; then
        stamp=$venv/set-up-tests extras="[dev]"
    fi

    if [ -x "$venv/bin/python" ] && [ "$(cat "$stamp" 2>/dev/null)" = "$(fingerprint)" ]; then
        case $1 in
            window) provide "$(missing_libraries)" ;;
            tests) provide "$(missing_packages tests)" ;;
        esac
        return
    fi

    say "Setting up KFlash Chat in $venv. The first time takes a few minutes."
    refuse_unsupported_system
    provide "$(missing_packages "$1")"
    environment_works || create_environment
    rm -f "$stamp"
    { install_project "$extras" && install_mlx_build; } ||
        fail "The installation failed. Check the messages above and the network, then try again."
    fingerprint | tee "$venv/set-up-app" >"$stamp"
} </dev/null >&2

# Changes with everything that calls for another installation, a new compiler or macOS too.
fingerprint() (
    cd "$root" || exit
    echo "$root"
    {
        cat pyproject.toml hatch_build.py packaging/constraints.txt
        find app/engine/cpu -type f \( -name '*.cpp' -o -name '*.h' \) \
            -exec cksum {} + -o -name '*.so' -print | LC_ALL=C sort
        find_compiler
        ! is_mac || mlx_build
        echo /usr/include/python3*/Python.h
    } | cksum
)

environment_works() {
    is_supported_python "$venv/bin/python" || return
    # Its scripts hold absolute paths, so it does not survive a move of the checkout.
    [ ! -f "$venv/set-up-app" ] || [ "$(head -n 1 "$venv/set-up-app")" = "$root" ] || return
    has_uv || "$venv/bin/python" -m pip --version >/dev/null 2>&1
}

create_environment() {
    local python
    python=$(find_python) || [ -z "${PYTHON:-}" ] || fail "$PYTHON is not Python 3.11 to 3.13."
    rm -rf "$venv"
    if has_uv; then
        uv venv --quiet --no-project --python "${python:-3.13}" "$venv" ||
            fail "uv could not get a Python. Install Python 3.11 to 3.13, then try again."
    elif [ -z "$python" ]; then
        fail "KFlash Chat needs Python 3.11 to 3.13. Install one, or uv, then try again." \
            "$(is_mac && echo "With Homebrew: brew install uv")"
    else
        "$python" -m venv "$venv" >/dev/null ||
            fail "$python could not make $venv. Install its venv module, or uv, then try again."
    fi
}

# Relative paths, because installers split an absolute one at its spaces.
install_project() (
    cd "$root" || exit
    set -- --constraint packaging/constraints.txt --editable ".$1"
    if has_uv; then
        uv pip install --python "$venv/bin/python" --compile-bytecode \
            --reinstall-package kflash-chat "$@"
    else
        # pip would spend a minute on the bytecode of modules that are never imported.
        "$venv/bin/python" -m pip install --disable-pip-version-check --no-compile "$@"
    fi
)

# On a Mac, replaces MLX with the build for this macOS. All its builds have the same version.
install_mlx_build() (
    is_mac || return 0
    cd "$root" || exit
    build=$(mlx_build)
    set -- --no-deps --constraint packaging/constraints.txt mlx mlx-metal
    if has_uv; then
        MACOSX_DEPLOYMENT_TARGET=$build uv pip install --python "$venv/bin/python" \
            --python-platform aarch64-apple-darwin --compile-bytecode --reinstall "$@"
    else
        wheels=$(mktemp -d)
        trap 'rm -rf "$wheels"' EXIT
        "$venv/bin/python" -m pip download --disable-pip-version-check --dest "$wheels" \
            --only-binary :all: --platform "macosx_${build%.*}_0_arm64" "$@" &&
            "$venv/bin/python" -m pip install --disable-pip-version-check --no-deps \
                --force-reinstall "$wheels"/*.whl
    fi
)
