#!/usr/bin/env bash
# Usage: sdk.sh FOLDER
# Stands in for the Windows SDK: import libraries made from wine's DLLs, and a minimal C runtime.
set -euo pipefail
sources=$(cd "$(dirname "$0")" && pwd)
dlls=$(dirname "$(dpkg -L libwine | grep x86_64-windows/kernel32.dll)")
mkdir -p "$1"
cd "$1"

for dll in kernel32 ntdll userenv ws2_32 dbghelp advapi32 ucrtbase vcruntime140; do
  names='^[A-Za-z_]'
  # ntdll also exports C functions, which must come from ucrtbase.
  [ $dll != ntdll ] || names='^(Nt|Rtl|__chkstk)'
  {
    printf 'LIBRARY %s.dll\nEXPORTS\n' $dll
    llvm-readobj-19 --coff-exports "$dlls/$dll.dll" | awk -v names="$names" '$1 == "Name:" && $2 ~ names { print $2 }'
  } >$dll.def
  llvm-dlltool-19 -m i386:x86-64 -d $dll.def -l $dll.lib
done

compile() { clang-19 --target=x86_64-pc-windows-msvc -O1 -ffreestanding -funwind-tables -c "$sources/$1.c" -o "$1.obj"; }
compile prng
lld-link-19 /dll /noentry /nodefaultlib /out:bcryptprimitives.dll prng.obj advapi32.lib
compile crt
compile start_exe
compile start_dll
llvm-lib-19 /out:msvcrt.lib crt.obj start_exe.obj start_dll.obj vcruntime140.lib ucrtbase.lib
