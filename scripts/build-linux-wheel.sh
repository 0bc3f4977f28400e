#!/usr/bin/env bash
# Builds a wheel for $PYTHON into $WHEELHOUSE, with OpenMP's runtime inside. Arguments go to pip.
# The wheel runs on any Linux whose glibc and libstdc++ are at least as new as this machine's.
set -euo pipefail
cd "$(dirname "$0")/.."

temporary_directory=$(mktemp -d)
trap 'rm -rf "$temporary_directory"' EXIT
"${PYTHON:-python$(<.python-version)}" -m venv "$temporary_directory/venv"
export PATH=$temporary_directory/venv/bin:$PATH

pip install --quiet auditwheel patchelf
pip wheel --no-deps --wheel-dir "$temporary_directory" "$@" .
auditwheel repair --wheel-dir "${WHEELHOUSE:-wheelhouse}" "$temporary_directory"/*.whl
