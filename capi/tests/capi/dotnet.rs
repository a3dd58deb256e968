//! Runs C# programs under examples/clr_profiler.

use crate::c_program::libraries;
use crate::support::{project, run};
use pprof_deck::Profile;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::OnceLock;
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// Only a test that fails waits this long.
const PATIENCE: Duration = Duration::from_secs(300);

/// The profiler, built once for all tests.
fn profiler() -> &'static Path {
    static LIBRARY: OnceLock<PathBuf> = OnceLock::new();
    LIBRARY.get_or_init(|| {
        let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libclr_profiler.so");
        let mut build = Command::new(project("../examples/clr_profiler/build.sh"));
        run(build.arg(&library).arg(libraries().join("libpprof_deck_capi.a")).env("CFLAGS", "-Werror"));
        library
    })
}

/// The entry of a folder of versions that belongs to .NET 10.
fn version_10(folder: &str) -> PathBuf {
    let root = std::env::var_os("DOTNET_ROOT").expect("DOTNET_ROOT is not set; see .ci/env");
    let versions = fs::read_dir(Path::new(&root).join(folder)).unwrap().map(|entry| entry.unwrap().path());
    versions.filter(|path| path.file_name().unwrap().as_encoded_bytes().starts_with(b"10.")).max().unwrap()
}

/// Compiles `source`, a path in `capi/`, with optimization. It calls the compiler itself, which is much quicker than
/// `dotnet build`. Returns the assembly.
pub fn compile(source: &str) -> PathBuf {
    let source = project(source);
    let assembly = Path::new(env!("CARGO_TARGET_TMPDIR")).join(source.file_name().unwrap()).with_extension("dll");
    let references = fs::read_dir(version_10("packs/Microsoft.NETCore.App.Ref").join("ref/net10.0")).unwrap();
    let references = references.map(|entry| entry.unwrap().path()).filter(|path| path.extension().unwrap() == "dll");
    let mut csc = Command::new("dotnet");
    csc.arg(version_10("sdk").join("Roslyn/bincore/csc.dll")).args(["-nologo", "-optimize+", "-warnaserror"]);
    csc.args(references.map(|path| format!("-r:{}", path.display()))).arg(format!("-out:{}", assembly.display()));
    let output = csc.arg(source).output().expect("dotnet is missing; see .ci/tools");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
    let config = r#"{"runtimeOptions":{"framework":{"name":"Microsoft.NETCore.App","version":"10.0.0"}}}"#;
    fs::write(assembly.with_extension("runtimeconfig.json"), config).unwrap();
    assembly
}

/// A running program with the profiler in it. Dropping this kills it.
pub struct Profiled {
    child: Child,
    stdout: BufReader<ChildStdout>,
    folder: TempDir,
}

impl Profiled {
    /// Starts an assembly, with optimized code from the first call on. `settings` are environment variables.
    pub fn start(assembly: &Path, arguments: &[&str], settings: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut child = Command::new("dotnet")
            .arg(assembly)
            .args(arguments)
            .env("CORECLR_ENABLE_PROFILING", "1")
            .env("CORECLR_PROFILER", "{8f3c6d52-41a7-4b0e-9c15-7d2e5a90b6c4}")
            .env("CORECLR_PROFILER_PATH", profiler())
            .env("CLR_PROFILER_DIR", folder.path())
            .env("DOTNET_TieredCompilation", "0")
            .envs(settings.iter().copied())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(folder.path().join("stderr")).unwrap())
            .spawn()
            .expect("dotnet is missing; see .ci/tools");
        Self { stdout: BufReader::new(child.stdout.take().unwrap()), child, folder }
    }

    /// The next line that it prints.
    pub fn read_line(&mut self) -> String {
        let mut line = String::new();
        assert!(self.stdout.read_line(&mut line).unwrap() > 0, "the program has ended: {}", self.stderr());
        line.trim_end().to_owned()
    }

    /// Sends it an empty line.
    pub fn go_on(&mut self) {
        writeln!(self.child.stdin.as_ref().unwrap()).unwrap();
    }

    /// Writes a command to the trigger.
    pub fn trigger(&self, command: &str) {
        let pipe = File::options().write(true).open(self.path(".trigger"));
        writeln!(pipe.unwrap_or_else(|error| panic!("{error}: {}", self.stderr())), "{command}").unwrap();
    }

    /// Waits for the file `clr-PID-NAME`.
    pub fn file(&mut self, name: &str) -> PathBuf {
        let (path, start) = (self.path(&format!("-{name}")), Instant::now());
        loop {
            let hopeless = self.child.try_wait().unwrap().is_some() || start.elapsed() > PATIENCE;
            if path.exists() {
                return path;
            }
            assert!(!hopeless, "no {name}: {}", self.stderr());
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// Waits for the profile `clr-PID-NAME`.
    pub fn profile(&mut self, name: &str) -> Profile {
        Profile::read(File::open(self.file(name)).unwrap()).unwrap()
    }

    /// Closes its input and waits for it to end well. Returns its standard error.
    pub fn finish(&mut self) -> String {
        let status = self.child.wait().unwrap();
        assert!(status.success(), "{status}: {}", self.stderr());
        assert!(!self.path(".trigger").exists(), "the pipe is left");
        self.stderr()
    }

    fn stderr(&self) -> String {
        fs::read_to_string(self.folder.path().join("stderr")).unwrap()
    }

    fn path(&self, ending: &str) -> PathBuf {
        self.folder.path().join(format!("clr-{}{ending}", self.child.id()))
    }
}

impl Drop for Profiled {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}
