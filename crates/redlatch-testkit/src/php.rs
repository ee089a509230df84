//! Runs the real `php` with a build of the extension.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

/// A directory of settings: the machine's own, less any Redlatch that is installed there.
pub struct Php(TempDir);

impl Php {
    pub fn new(extension: &Path) -> Self {
        let scanned = Command::new("php").args(["-r", "echo php_ini_scanned_files();"]).output();
        let scanned = String::from_utf8(scanned.expect("php is installed").stdout).unwrap();
        let files = scanned.split(',').map(str::trim).filter(|file| !file.is_empty());
        let mut settings: Vec<_> = files
            .filter(|file| !file.contains("redlatch"))
            .map(|file| fs::read_to_string(file).unwrap())
            .collect();
        settings.push(format!("extension=\"{}\"", extension.display()));
        settings.push("error_reporting=-1\nzend.exception_ignore_args=0\n".into());
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join("settings.ini"), settings.join("\n")).unwrap();
        Self(dir)
    }

    /// `program`, in the extension's crate. Every PHP that it starts has the extension too.
    pub fn command(&self, program: &str, url: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../redlatch-php"));
        command.env("PHP_INI_SCAN_DIR", self.0.path()).env("TMPDIR", self.0.path());
        command.env("REDLATCH_URL", url);
        command
    }
}
