#!/usr/bin/env bash
# Installs what the deployment tests run: Postgres, Compose, and the wheel with its extra, as the image has it.
#
#   infra/ensure-deploy.sh    # from the repository's root, once .venv is set up
set -euo pipefail

readonly tools=$PWD/.venv/deploy/tools python=.venv/deploy/python

for installer in micromamba mamba conda; do
    [[ ! -x $tools/bin/postgres ]] || break
    command -v "$installer" >/dev/null || continue
    "$installer" create -y -q -p "$tools" --override-channels -c conda-forge postgresql=17 docker-compose >&2 || true
done
if [[ ! -x $tools/bin/postgres ]]; then
    echo "Postgres and Compose could not be installed, so their tests will be skipped. Install micromamba." >&2
fi

# The extra needs another Dagster than .venv has. This environment borrows all the rest from there.
readonly site='import sysconfig; print(sysconfig.get_path("purelib"))'
[[ -x $python/bin/python ]] || .venv/bin/python -m venv --without-pip "$python"
.venv/bin/python -c "$site" >"$("$python/bin/python" -c "$site")/borrowed.pth"
grep -v '^dagster' constraints.txt >"$python/constraints.txt"
"$python/bin/python" -m pip install -q -c "$python/constraints.txt" '.[deploy]'
