# Sourced. Puts conda-forge's build of the minimum Rust version first on the PATH, with the standard
# library for other targets. Without micromamba, it ends the calling script as skipped.

if ! command -v micromamba >/dev/null; then
    echo "SKIPPED $0: it needs micromamba to fetch a toolchain"
    exit 0
fi
version=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml).0
export CARGO_TARGET_DIR=$(realpath -m "${CARGO_TARGET_DIR:-target}/rust-$version")
toolchain=$CARGO_TARGET_DIR/toolchain
[ -x "$toolchain/bin/cargo" ] || micromamba create --quiet --yes --prefix "$toolchain" --channel conda-forge \
    "rust=$version" "rust-src=$version" rust-std-{aarch64-apple-darwin,aarch64-unknown-linux-gnu,x86_64-pc-windows-msvc,x86_64-linux-android}
PATH=$toolchain/bin:$PATH
rustc --version | grep -F " $version "
