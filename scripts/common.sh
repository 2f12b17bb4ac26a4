# shellcheck shell=bash
# Shared by the scripts: moves to the repository's root, and installs what is
# missing.

set -euo pipefail
shopt -s inherit_errexit
cd "$(dirname "${BASH_SOURCE[0]}")/.."

venv=$PWD/build/venv

# need_debian PACKAGE...
need_debian() {
  local package missing=() sudo=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  ((EUID == 0)) || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq || true # One stale source should not stop us.
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# need_python NAME installs scripts/requirements/NAME.txt into build/venv.
need_python() {
  local list=scripts/requirements/$1.txt installed=$venv/$1.txt
  cmp -s "$list" "$installed" && return 0
  echo "Installing $list into build/venv" >&2
  need_debian python3-venv
  [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
  "$venv/bin/pip" install --quiet --requirement "$list"
  cp "$list" "$installed"
}

# Prints the folder of the CUDA Toolkit: the machine's own, else NVIDIA's PyPI
# packages.
need_toolkit() {
  local root ptxas
  ptxas=$(realpath "$(command -v ptxas || echo /)")
  for root in "${CUDA_HOME:-}" "${ptxas%/bin/ptxas}" /usr/local/cuda; do
    if [[ -x $root/bin/ptxas && -f $root/include/cuda.h &&
      -f $root/nvvm/libdevice/libdevice.10.bc ]]; then
      echo "$root"
      return
    fi
  done
  need_python toolkit >&2
  echo "$venv"/lib/python3*/site-packages/nvidia/cu13
}

# configure FOLDER [CMAKE_ARGUMENT]...
configure() {
  local folder=$1 toolkit
  shift
  need_debian cmake ninja-build ccache g++ clang-22 lld-22 llvm-22-dev \
    llvm-22-tools libmlir-22-dev mlir-22-tools liblld-22-dev zlib1g-dev libzstd-dev \
    liblz4-dev libgtest-dev libminizip-dev
  [[ -f $folder/build.ninja ]] && return 0
  toolkit=$(need_toolkit)
  cmake -G Ninja -S . -B "$folder" --log-level=WARNING \
    -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
    -DCMAKE_CXX_COMPILER_LAUNCHER="env;CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime;ccache" \
    -DCMAKE_EXE_LINKER_FLAGS=-fuse-ld=lld -DCMAKE_SHARED_LINKER_FLAGS=-fuse-ld=lld \
    -DRADDLE_CUDA_HOME="$toolkit" "$@"
}
