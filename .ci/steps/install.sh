#!/usr/bin/env bash
# Each crate packs into a small file, with its licences. The command and the sampler work from their packages, outside
# the checkout.
set -euo pipefail
root=$PWD
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cargo package --locked --no-verify --allow-dirty --workspace --target-dir "$scratch"
cd "$scratch"
[ -z "$(find package -name '*.crate' -size +1500k)" ]
for crate in package/pprof-deck-*.crate; do
  tar xf "$crate"
  for licence in LICENSE-APACHE LICENSE-MIT; do cmp "$root/$licence" "$(basename "$crate" .crate)/$licence"; done
done
printf 'samples profile: total 3\n3 @ 0x11 0x21\n' >stacks.txt

cargo install --locked --debug --features cli --root installed --target-dir "$target" --path pprof-deck-[0-9]*
[ "$(installed/bin/pprof-deck convert stacks.txt --format folded -o -)" = "0x20;0x10 3" ]

mkdir -p user/src
cp "$root/Cargo.lock" user
cat >user/Cargo.toml <<END
[package]
name = "user"
edition = "2024"
[dependencies]
pprof-deck-sampler.path = "$(realpath pprof-deck-sampler-[0-9]*)"
[patch.crates-io]
pprof-deck.path = "$(realpath pprof-deck-[0-9]*)"
# As in the workspace, so that the dependencies are not built again.
[profile.dev]
debug = "limited"
package."*".debug = false
END
cat >user/src/main.rs <<'END'
use pprof_deck_sampler::{CpuProfiler, pprof_deck};

fn spin() {
    (0..50_000_000u64).for_each(|number| _ = std::hint::black_box(number));
}

fn main() -> pprof_deck::Result<()> {
    let cpu = CpuProfiler::start(500)?;
    spin();
    let profile = cpu.take().resolve(&pprof_deck::NativeSymbolizer::new());
    assert!(profile.samples().any(|sample| sample.frames().any(|frame| frame.name() == "user::spin")));
    Ok(())
}
END
cargo run --manifest-path user/Cargo.toml --target-dir "$target"
