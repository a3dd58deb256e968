#!/usr/bin/env bash
# Builds the C library, and installs it under PREFIX, which can be moved afterwards. For Linux and macOS.
#
#   capi/install.sh PREFIX [BUILT]
#
# CARGO_BUILD_TARGET chooses another target. BUILT is a folder with libraries that you have built yourself.
set -euo pipefail
capi=$(dirname "$0")
prefix=${1:?usage: capi/install.sh PREFIX [BUILT]}
built=${2:-}
if [ -z "$built" ]; then
  # Cargo says where the libraries are, which depends on CARGO_BUILD_TARGET, CARGO_TARGET_DIR and its configuration.
  archive=$(cargo build --release --locked --manifest-path "$capi/Cargo.toml" --message-format json-render-diagnostics |
    sed -n 's|.*"\([^"]*/libpprof_deck_capi\.a\)".*|\1|p')
  built=$(dirname "${archive:?cargo made no libpprof_deck_capi.a}")
fi

# Rust's standard library needs the system libraries, so a program that links ours statically must name them.
if [ -e "$built/libpprof_deck_capi.dylib" ]; then
  shared=libpprof_deck_capi.dylib system_libraries="-liconv -lm"
else
  shared=libpprof_deck_capi.so system_libraries="-lpthread -ldl -lm"
fi
for library in libpprof_deck_capi.a "$shared"; do
  if [ ! -f "$built/$library" ]; then
    echo "$built has no $library, so nothing was installed." >&2
    [ "$library" != "$shared" ] ||
      echo "For musl, set RUSTFLAGS=-Ctarget-feature=-crt-static, or link libpprof_deck_capi.a from there." >&2
    exit 1
  fi
done
version=$(sed -n 's/^#define PPROF_DECK_VERSION_[A-Z]* //p' "$capi/include/pprof_deck.h" | paste -sd. -)

install -d "$prefix"/{include,lib/pkgconfig,lib/cmake/pprof-deck}
install -m 644 "$capi/include/pprof_deck.h" "$prefix/include"
install -m 644 "$built/libpprof_deck_capi.a" "$prefix/lib"
install -m 755 "$built/$shared" "$prefix/lib"
for template in "$capi"/install/*; do
  case $template in
    *.pc) file=$prefix/lib/pkgconfig/${template##*/} ;;
    *) file=$prefix/lib/cmake/pprof-deck/${template##*/} ;;
  esac
  sed "s/@VERSION@/$version/; s/@SHARED@/$shared/; s/@SYSTEM_LIBRARIES@/$system_libraries/" "$template" >"$file"
  chmod 644 "$file"
done
echo "Installed pprof-deck $version under $prefix"
