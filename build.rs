//! Generates the protobuf types from the compiled schemas in `proto/`, so that no schema compiler is needed.

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=proto");
    let otlp = std::env::var_os("CARGO_FEATURE_OTLP").map(|_| "otlp_1_10");
    for schema in ["profile"].into_iter().chain(otlp) {
        prost_build::Config::new()
            .file_descriptor_set_path(format!("proto/{schema}.binpb"))
            .skip_protoc_run()
            .compile_protos(&[format!("proto/{schema}.proto")], &["proto"])?;
    }
    Ok(())
}
