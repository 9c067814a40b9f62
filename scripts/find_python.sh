#!/bin/sh
# Print the path of the interpreter for .venv. Usage: find_python.sh UV VERSION [FALLBACK_RANGE]
# Order: an installed VERSION, an installed match of FALLBACK_RANGE, then a download of VERSION.
uv=$1 version=$2 fallback_range=${3:-$2}

find_installed() {
  # A pyenv shim runs only the version that PYENV_VERSION selects.
  "$uv" python find --system --no-project "$1" 2>/dev/null ||
    PYENV_VERSION=$version "$uv" python find --system --no-project "$1" 2>/dev/null
}

download() {
  echo "Python $version is not installed. Downloading it with uv" >&2
  UV_HTTP_RETRIES=0 UV_HTTP_CONNECT_TIMEOUT=5 "$uv" python install --no-bin "$version" >&2
}

python=$(find_installed "$version" || find_installed "$fallback_range" ||
  { download && find_installed "$version"; }) || {
  echo "error: no suitable Python was found. Install Python $version (on Debian or Ubuntu," \
    "python$version-dev), or set PYTHON to its path" >&2
  exit 1
}
PYENV_VERSION=$version "$python" -I -c 'import sys; print(sys.executable)'
