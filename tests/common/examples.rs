//! Finds an example's program, and makes sure that it is up to date.

use std::path::PathBuf;
use std::process::Command;
use std::sync::Once;

pub fn program(name: &str) -> PathBuf {
    static BUILT: Once = Once::new();
    BUILT.call_once(|| {
        // Under Wine there is no cargo, so `.ci/windows` builds them first.
        if cfg!(windows) {
            return;
        }
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--quiet", "--examples"]).current_dir(env!("CARGO_MANIFEST_DIR"));
        cargo.args(cfg!(feature = "tokio").then_some("--all-features"));
        cargo.args((!cfg!(debug_assertions)).then_some("--release"));
        // With these of the test's own variables, cargo would take a build script for outdated.
        for (name, _) in std::env::vars_os() {
            let is_ours =
                |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
            if name.to_str().is_some_and(is_ours) {
                cargo.env_remove(name);
            }
        }
        assert!(cargo.status().unwrap().success());
    });
    let folder = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples");
    folder.join(name).with_extension(std::env::consts::EXE_EXTENSION)
}
