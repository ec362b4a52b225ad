//! Asks the user before a command drops something.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use crate::util::error::{Error, Result};

/// How long to wait for an answer from a pipe, which in CI may stay open and silent.
const PIPE_PATIENCE: Duration = Duration::from_secs(2);

/// Shows `what` and asks whether to go on. Fails unless the answer is yes.
pub fn confirm(what: &str) -> Result<()> {
    let what = crate::util::harmless::printable(what);
    let _ = write!(std::io::stderr(), "{what}\nGo on? [y/N] ");
    let (sender, answer) = std::sync::mpsc::channel();
    let patience = if std::io::stdin().is_terminal() { Duration::MAX } else { PIPE_PATIENCE };
    std::thread::spawn(move || sender.send(std::io::stdin().lines().next()));
    match answer.recv_timeout(patience) {
        Ok(Some(Ok(line))) if matches!(line.trim().to_lowercase().as_str(), "y" | "yes") => Ok(()),
        Ok(Some(_)) => Err(Error::failed("nothing was dropped")),
        _ => {
            let _ = writeln!(std::io::stderr());
            Err(Error::invalid("nothing was dropped, since nobody answered").hint("pass --yes"))
        }
    }
}
