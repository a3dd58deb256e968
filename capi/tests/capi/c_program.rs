//! Builds C programs against the library that cargo built for these tests.

use crate::support::{project, run};
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// The compiler and flags for strict C99, with the address and undefined-behaviour sanitizers.
pub const C_SANITIZED: &[&str] = &["gcc", "-std=c99", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"];

/// An executable in a folder of its own, which goes when this is dropped.
pub struct CProgram(TempDir);

impl CProgram {
    /// Builds `source`, a path in `capi/`, with `compiler` and its flags. It links the shared library.
    pub fn build(source: &str, compiler: &[&str]) -> Self {
        let folder = libraries().display().to_string();
        Self::link(source, compiler, &[&format!("-L{folder}"), &format!("-Wl,-rpath,{folder}"), "-lpprof_deck_capi"])
    }

    /// Like [`build`](Self::build), with the static library.
    pub fn build_static(source: &str, compiler: &[&str]) -> Self {
        let archive = libraries().join("libpprof_deck_capi.a");
        Self::link(source, compiler, &[archive.to_str().unwrap(), "-ldl", "-lm"])
    }

    fn link(source: &str, compiler: &[&str], libraries: &[&str]) -> Self {
        let program = Self(tempfile::tempdir().unwrap());
        let mut command = Command::new(compiler[0]);
        command
            .args(["-g", "-pedantic-errors", "-Wall", "-Wextra", "-Werror", "-pthread", "-I"])
            .arg(project("include"));
        command.args(&compiler[1..]).arg(project(source)).args(["-x", "none"]).args(libraries);
        run(command.arg("-o").arg(program.file("program")));
        program
    }

    /// A command that runs it in its folder.
    pub fn command(&self) -> Command {
        let mut command = Command::new(self.file("program"));
        // Cargo's path has the folder above, where `cargo build` may have left an older library.
        command.current_dir(self.0.path()).env_remove("LD_LIBRARY_PATH");
        command
    }

    /// A path in its folder.
    pub fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }
}

/// Cargo puts the libraries beside the test programs.
pub fn libraries() -> PathBuf {
    std::env::current_exe().unwrap().parent().map(Path::to_owned).unwrap()
}
