# Sourced by the other scripts. Sets $root and $venv, and installs the project there on first use
# and whenever pyproject.toml changes. Everything that it prints goes to stderr.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv

if ! cmp -s "$root/pyproject.toml" "$venv/installed.toml"; then
    {
        echo "Setting up $venv; this takes a few minutes, once."
        # From the root, where pyenv and its like find .python-version.
        [ -x "$venv/bin/pip" ] || (cd "$root" && "${PYTHON:-python3}" -m venv "$venv")
        "$venv/bin/pip" show --quiet gensim 2>/dev/null || "$root/scripts/install_gensim" "$venv/bin/python" ||
            echo "Going on without gensim; see docs/reference.md." &
        "$venv/bin/pip" install --quiet --constraint "$root/scripts/constraints.txt" --editable "$root[all,dev]"
        wait $!
        cp "$root/pyproject.toml" "$venv/installed.toml"
    } >&2 </dev/null
fi
