# shellcheck shell=bash
# Installs pinned tools under target/tools and puts them on PATH.
# Requires Debian, Rust, Node.js 26, micromamba, Python with venv, and util-linux.

readonly TOOLS=$PWD/target/tools
readonly CONDA_PACKAGES=(shellcheck=0.11.0)
readonly DEBIAN_PACKAGES=(chromium git libfaketime openssl pgbouncer postgresql)
readonly CARGO_LAMBDA=cargo-lambda==1.9.2
readonly PYTHON_PACKAGES=tests/interop/python/requirements.txt
readonly SCHEMATHESIS=tests/interop/python/schemathesis.txt

install_tools() {
  export PATH=$TOOLS/conda/bin:$TOOLS/venv/bin:$PATH
  install_debian_packages
  install_once "$TOOLS/conda" "${CONDA_PACKAGES[*]}" install_conda_packages
  install_once "$TOOLS/venv" "$CARGO_LAMBDA" install_cargo_lambda
  install_python_packages "$TOOLS/python" "$PYTHON_PACKAGES"
  install_python_packages "$TOOLS/schemathesis" "$SCHEMATHESIS"
  local npm_pins
  npm_pins=$(sha256sum tests/interop/package-lock.json)
  # `npm install` also follows the lockfile. `npm ci` would require it to list Vercel's optional binaries for every platform.
  install_once tests/interop/node_modules "$npm_pins" npm --prefix tests/interop install --no-save
  install_once "$TOOLS/vercel-builders" "$npm_pins" install_vercel_builders
}

# install_once DIRECTORY PINS COMMAND...: runs COMMAND to populate DIRECTORY, unless PINS is already installed there.
install_once() {
  local directory=$1 pins=$2
  local pins_file=$directory/.pins
  shift 2
  if [[ -f $pins_file && $(<"$pins_file") == "$pins" ]]; then
    return
  fi
  rm -rf "$directory"
  "$@"
  echo "$pins" >"$pins_file"
}

install_debian_packages() {
  if dpkg --status "${DEBIAN_PACKAGES[@]}" &>/dev/null; then
    return
  fi
  local sudo_prefix=()
  ((EUID == 0)) || sudo_prefix=(sudo)
  "${sudo_prefix[@]}" apt-get update --quiet=2
  "${sudo_prefix[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install --quiet=2 "${DEBIAN_PACKAGES[@]}" >/dev/null
}

install_conda_packages() {
  micromamba create --yes --quiet --prefix "$TOOLS/conda" --channel conda-forge "${CONDA_PACKAGES[@]}"
}

install_vercel_builders() {
  VERCEL_BUILDERS_DIR=$TOOLS/vercel-builders VERCEL_TELEMETRY_DISABLED=1 NO_UPDATE_NOTIFIER=1 \
    tests/interop/node_modules/.bin/vercel builders preinstall --global-config "$TOOLS/vercel-home"
}

install_cargo_lambda() {
  python3 -m venv "$TOOLS/venv"
  # Its one dependency is Zig, which only cross-compiling needs.
  "$TOOLS/venv/bin/pip" install --quiet --no-deps "$CARGO_LAMBDA"
}

# install_python_packages DIRECTORY REQUIREMENTS
install_python_packages() {
  install_once "$1" "$(sha256sum "$2")" create_venv "$@"
}

create_venv() {
  python3 -m venv "$1"
  # The requirements file pins every dependency, so --no-deps excludes unpinned packages.
  "$1/bin/pip" install --quiet --no-deps --requirement "$2"
}
