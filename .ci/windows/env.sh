# shellcheck shell=bash
# Source this, after .ci/env, to build for x86_64-pc-windows-msvc and run the result under wine.
windows=$PWD/target/windows
[ "$windows/sdk/msvcrt.lib" -nt .ci/windows/sdk.sh ] || bash .ci/windows/sdk.sh "$windows/sdk"
windows_flags=(--sysroot "$PPROF_DECK_TOOLS/windows-std" "-Lnative=$windows/sdk" -Clinker=lld-link-19 -Clinker-flavor=lld-link)
export CARGO_TARGET_X86_64_PC_WINDOWS_MSVC_RUSTFLAGS="${windows_flags[*]} -Cdebuginfo=0"
export WINEPREFIX=$PPROF_DECK_TOOLS/wine WINEPATH=$windows/sdk WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winebus.sys='
