#!/usr/bin/env bash
# Compiles and links the extension module for macOS on Apple silicon, which nothing here can run.
# Then builds the C against musl, and runs it. Both builds are unoptimised, to be quick.
# shellcheck source=tools/lib/target.sh
source "$(dirname "$0")/lib/target.sh"

apt_install musl-tools libomp-dev
PATH=$(group_venv portability)/bin:$PATH

say "Building for macOS"
work=$root/build/macos
mkdir -p "$work/include"
zig=$(python -c 'import ziglang; print(ziglang.__path__[0])')/zig
# zig's linker crashes on a bundle, so the module becomes a shared library, which Python loads too.
for tool in "cc -target aarch64-macos -g0 -fno-sanitize=all -idirafter $work/include" ar ranlib; do
    echo -e "#!/bin/bash\nexec '$zig' $tool \"\${@/#-bundle/-shared}\"" >"$work/${tool%% *}"
    chmod +x "$work/${tool%% *}"
done
# zig brings macOS's own headers. Python's and NumPy's are those of Linux, which ask for one more.
echo '#include <machine/endian.h>' >"$work/include/endian.h"
quietly cmake -S . -B "$work" -G Ninja -DCMAKE_SYSTEM_NAME=Darwin -DCMAKE_SYSTEM_PROCESSOR=arm64 \
    -DCMAKE_{C_COMPILER="$work/cc",AR="$work/ar",RANLIB="$work/ranlib",INSTALL_NAME_TOOL=true} \
    -DCMAKE_{C_COMPILER_LAUNCHER,OSX_SYSROOT}= -DPYNORM_{WERROR=ON,OPENMP=OFF,CUDA=OFF} \
    -DSKBUILD_SABI_{COMPONENT=Development.SABIModule,VERSION=3.11} \
    -DPython_{EXECUTABLE="$(command -v python)",INCLUDE_DIR="$(target_python aarch64)/include/python3.11"}
quietly cmake --build "$work" -- --quiet -k0
[ "$(od -An -tx4 -N8 "$work"/_native*.so)" = " feedfacf 0100000c" ] || fail "that is no arm64 Mach-O"

# zig has no OpenMP runtime to link, so the files that use one are only compiled.
headers=(/usr/lib/llvm-*/lib/clang/*/include/omp.h)
cp "${headers[0]}" "$work/include"
grep -rl --include='*.c' _OPENMP src/c | while read -r file; do
    "$work/cc" -Xclang -fopenmp -Wall -Wextra -Werror -Isrc/c -c "$file" -o "$work/openmp.o"
    grep -q __kmpc_fork_call "$work/openmp.o" || fail "$file was not compiled for OpenMP"
done

say "Building and running against musl"
quietly cmake -S tests/portability -B build/musl -G Ninja -DCMAKE_C_COMPILER=musl-gcc
quietly cmake --build build/musl -- --quiet -k0
grep -q ld-musl build/musl/load || fail "build/musl/load does not use musl"
build/musl/load "$root/build/musl/libcheck.so"
