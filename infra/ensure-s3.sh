#!/usr/bin/env bash
# Installs conda-forge's SeaweedFS, the S3 server that the tests start on loopback.
#
#   infra/ensure-s3.sh [FOLDER]
#
# FOLDER defaults to .venv/s3. Never fails: without the server, only the S3 tests are skipped.
set -uo pipefail

# The tests' flags were tried on 4.18.
readonly package='seaweedfs>=4.18,<5'
folder=${1:-.venv/s3}
[[ $folder == /* ]] || folder=$PWD/$folder

[[ ! -x $folder/bin/weed ]] || exit 0

for installer in micromamba mamba conda; do
    command -v "$installer" >/dev/null || continue
    echo "The S3 tests need a server: installing conda-forge's seaweedfs into $folder." >&2
    "$installer" create -y -q -p "$folder" --override-channels -c conda-forge "$package" >&2 && exit 0
done

echo "seaweedfs could not be installed, so the S3 tests will be skipped. Install micromamba to run them." >&2
