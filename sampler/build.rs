//! Sets `cfg(supported)` for the systems that can be sampled.

fn main() {
    let target = |name| std::env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(supported)");
    if target("OS") == "linux" && target("POINTER_WIDTH") == "64" && matches!(&*target("ARCH"), "x86_64" | "aarch64") {
        println!("cargo::rustc-cfg=supported");
    }
}
