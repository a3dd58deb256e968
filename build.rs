//! Generates the protobuf types. protox parses the schemas, so no `protoc` is needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let otlp = std::env::var_os("CARGO_FEATURE_OTLP").map(|_| "otlp_1_10.proto");
    let schemas = protox::compile(["profile.proto"].into_iter().chain(otlp), ["proto"])?;
    prost_build::Config::new().compile_fds(schemas)?;
    Ok(())
}
