//! Gets the passphrase of a signing key: from a file, the environment or the terminal. It is never an
//! argument, which other users of the machine could read.

use std::fs::File;
use std::io::IsTerminal;
use std::path::Path;

use crate::util::error::{Error, IoContext, Result};

const VARIABLE: &str = "STOWAGE_SIGN_PASSPHRASE";
const MAX_SIZE: u64 = 64 << 10;

/// The passphrase for the key at `key`. It asks only where somebody can answer.
pub fn read(key: &Path, file: Option<&Path>) -> Result<String> {
    if let Some(file) = file {
        let opened = File::open(file).doing("read", file)?;
        let text = crate::util::text::read_secret(opened, &file.display().to_string(), MAX_SIZE)?;
        // As for `openssl -pass file:`, only the first line counts.
        return Ok(text.lines().next().unwrap_or_default().to_owned());
    }
    if let Some(passphrase) = std::env::var(VARIABLE).ok().filter(|value| !value.is_empty()) {
        return Ok(passphrase);
    }
    let terminal = ::console::Term::stderr();
    if !std::io::stdin().is_terminal() || !terminal.is_term() || std::env::var_os("CI").is_some() {
        return Err(Error::invalid(format!(
            "{} has a passphrase, and there is nobody to ask",
            key.display()
        ))
        .hint(format!("set {VARIABLE}, or name a file with --passphrase-file")));
    }
    terminal
        .write_str(&format!("Passphrase for {}: ", key.display()))
        .and_then(|()| terminal.read_secure_line())
        .map_err(|cause| Error::failed(format!("cannot read the passphrase: {cause}")))
}
