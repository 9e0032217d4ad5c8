# Sourced by the scripts beside it, after they set $root: finds or makes the project's Python environment.

venv=${BERM_VENV:-$root/.venv}

find_python() {
    for python in python3 python3.15 python3.14 python3.13 python3.12 python3.11 python; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            return
        fi
    done
    echo "Berm needs Python 3.11 or later, and there is none on PATH." >&2
    exit 1
}

# install_project [EXTRA]: does nothing while pyproject.toml is as it was at the last install.
install_project() {
    [ -z "${BERM_VENV:-}" ] || return 0
    stamp=$venv/installed-${1:-base}
    wanted=$(echo "$root" && cat "$root/pyproject.toml")
    [ "$wanted" != "$(cat "$stamp" 2>/dev/null)" ] || return 0
    echo "Installing Berm into $venv" >&2
    if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
        find_python
        "$python" -m venv --clear "$venv" >&2
    fi
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable "$root${1:+[$1]}" >&2
    printf '%s\n' "$wanted" >"$stamp"
}

# run_module MODULE [ARGUMENT...]: runs a development tool in the caller's directory.
run_module() {
    install_project dev
    PYTHONPATH=$root exec "$venv/bin/python" -P -m "$@"
}
