# Sourced by the other scripts. Sets $root and $venv, and installs the project there on first use
# and whenever pyproject.toml changes. Everything that it prints goes to stderr.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

if ! cmp -s "$root/pyproject.toml" "$venv/installed.toml"; then
    {
        echo "Setting up $venv; this takes a few minutes, once."
        [ -x "$venv/bin/pip" ] || "${PYTHON:-python3}" -m venv "$venv"
        "$venv/bin/pip" install --quiet --constraint "$root/scripts/constraints.txt" --editable "$root[all,dev]"
        cp "$root/pyproject.toml" "$venv/installed.toml"
    } >&2 </dev/null
fi
