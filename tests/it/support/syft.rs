//! A stand-in for syft, which reports the packages that files name in lines of the form `PKG name version purl`.

use std::os::unix::fs::PermissionsExt;

use super::{Image, Run, Sandbox, elf, gzip, tar};

/// It adds a line to `syft.log` for each run. A file with the word `SYFT-FAILS` makes it fail.
const SCRIPT: &str = r#"#!/bin/sh
echo "$*" >> "${0%/bin/*}/syft.log"
cd "${2#*:}" || exit 2
if find . -type f -exec gzip -dcf {} + | grep -a SYFT-FAILS >/dev/null; then echo "could not read it" >&2; exit 1; fi
printf '{"descriptor":{"version":"0.0.1"},"distro":{},"artifacts":['
find . -type f | sort | while read -r file; do
  case $2 in dir:*) path=${file#.} ;; *) path=/packages ;; esac
  gzip -dcf "$file" | grep -a '^PKG ' | while read -r _ name version purl main; do
    printf '{"name":"%s","version":"%s","purl":"%s","licenses":[{"value":"MIT"}],' "$name" "$version" "$purl"
    printf '"locations":[{"path":"%s"}],"metadata":{"mainModule":"%s"}}\n' "$path" "${main:+$name}"
  done
done | paste -sd, -
echo ']}'
"#;

/// The lines for these packages, each given as `name version purl`. A fourth word makes one Go's main module.
fn package_lines(packages: &[&str]) -> Vec<u8> {
    String::from_iter(packages.iter().map(|package| format!("\nPKG {package}\n"))).into()
}

/// A program in which the stand-in finds these packages.
pub fn program_with(arch: &str, packages: &[&str]) -> Vec<u8> {
    [elf(arch), package_lines(packages)].concat()
}

/// An image in which the stand-in finds these packages.
pub fn image_with(arch: &str, packages: &[&str]) -> Image {
    Image::of_layers(arch, vec![gzip(&tar(&[("packages", &package_lines(packages))]))])
}

impl Sandbox {
    /// Runs with the stand-in as `bin/syft`, unless the test has written its own, and with `bin` on `PATH`.
    pub fn run_with_syft(&self, arguments: &str) -> Run {
        if !self.path("bin/syft").exists() {
            self.write("bin/syft", SCRIPT);
        }
        std::fs::set_permissions(self.path("bin/syft"), std::fs::Permissions::from_mode(0o755)).unwrap();
        let mut command = self.command(arguments);
        command.env("PATH", format!("{}:/usr/bin:/bin", self.path("bin").display()));
        Run::of(command)
    }

    /// How often the stand-in has run.
    pub fn syft_runs(&self) -> usize {
        std::fs::read_to_string(self.path("syft.log")).unwrap_or_default().lines().count()
    }
}
