//! `stowage cert`: makes, renews or shows the server's TLS certificate and its CA, which `crypto::tls` keeps
//! in the state folder.

use std::path::PathBuf;

use clap::value_parser;
use serde_json::json;

use super::console::Console;
use crate::crypto::tls::{Authority, Certificate, CertificateOptions, MAX_DAYS};
use crate::util::error::Result;
use crate::util::wording::{count, join};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a CA and a server certificate; what is already there and will do is kept
    Init(Issue),
    /// Issue a new server certificate from the same CA, with every name that the old one had
    Renew(Issue),
    /// Show the server certificate, and fail if it cannot be used
    Show {
        #[command(flatten)]
        state: State,

        /// Fail if it, or the CA, expires in less than this many days
        #[arg(long, value_name = "N", default_value_t = 0)]
        min_days: u32,
    },
}

#[derive(clap::Args)]
struct State {
    /// The folder of ca.crt, tls.crt and tls.key
    #[arg(long, value_name = "DIR", env = "STOWAGE_STATE")]
    state: PathBuf,
}

#[derive(clap::Args)]
struct Issue {
    #[command(flatten)]
    state: State,

    /// A name or address to add to localhost and this host's own; repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',', env = "STOWAGE_SAN")]
    san: Vec<String>,

    /// How long it is valid [default: as long as the old one was, else 365]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(MAX_DAYS)))]
    days: Option<u32>,
}

/// Carries out the action, and then shows the certificates. Returns false if either is outside its dates, or
/// expires within `--min-days`.
pub fn run(args: Args, console: &Console) -> Result<bool> {
    let (Action::Init(Issue { state, .. }) | Action::Renew(Issue { state, .. }) | Action::Show { state, .. }) =
        &args.action;
    let authority = Authority::at(&state.state);
    let (changed, min_days) = match &args.action {
        Action::Init(issue) => (authority.init(&CertificateOptions::new(&issue.san, issue.days)?)?, 0),
        Action::Renew(issue) => {
            (authority.renew(&CertificateOptions::new(&issue.san, issue.days)?).map(|()| true)?, 0)
        }
        Action::Show { min_days, .. } => (false, *min_days),
    };
    let certificate = authority.pair()?.certificate;
    let ca = Certificate::read(&authority.ca_path())?;
    let renew = |error: crate::util::error::Error| match error.hint {
        Some(_) => error,
        None => error.hint("run `stowage cert renew`; a running server takes it up by itself"),
    };
    let dates = certificate.check_dates("the certificate", min_days).map_err(renew);
    let error = dates.and_then(|()| ca.check_dates("the CA", min_days)).err();
    for error in error.iter() {
        console.error(error);
    }

    let document = json!({"changed": changed, "certificate": certificate, "ca": ca, "error": error});
    console.result(error.is_none(), &document, || {
        let valid = |certificate: &Certificate| {
            let left = count(usize::try_from(certificate.days_left).unwrap_or(0), "day");
            format!("{} to {} ({left} left)", certificate.not_before.date(), certificate.not_after.date())
        };
        let lines = [
            ("certificate", authority.certificate_path().display().to_string()),
            ("  names", join(&certificate.names)),
            ("  valid", valid(&certificate)),
            ("CA", authority.ca_path().display().to_string()),
            ("  fingerprint", ca.fingerprint.to_string()),
            ("  valid", valid(&ca)),
            ("  --ca-sha256", ca.public_key_hash().to_string()),
        ];
        lines.map(|(label, value)| format!("{label:15}{value}\n")).concat()
    })
}
