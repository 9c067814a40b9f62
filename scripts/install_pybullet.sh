#!/bin/sh
# Install PyBullet, which has no wheel for Python 3.12 or later.
# Usage: install_pybullet.sh PYTHON UV_PIP_INSTALL_COMMAND...
python=$1
shift
# uv caches the built wheel for all checkouts. This setting keeps its cache entry separate from
# that of an ordinary PyBullet build.
set -- "$@" --config-settings-package pybullet:marl-fleet-build=1 pybullet
CC=false CXX=false "$@" 2>/dev/null && exit # succeeds only with a cached wheel

header=$("$python" -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h
if [ ! -f "$header" ] || ! command -v "${CXX:-c++}" >/dev/null; then
  echo "error: compiling PyBullet needs a C++ compiler and $header." \
    "On Debian or Ubuntu, install g++ and $(basename "$(dirname "$header")")-dev" >&2
  exit 1
fi
echo "Compiling PyBullet from source. This takes a few minutes, once for each machine"
launcher="sh '$(dirname "$(realpath "$0")")/compile_pybullet_source.sh'"
CC="$launcher ${CC:-cc}" CXX="$launcher ${CXX:-c++}" exec "$@"
