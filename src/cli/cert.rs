//! `stowage cert`: makes, renews or shows the server's TLS certificate and its CA, which `crypto::tls` keeps
//! in the state folder. `note` and `accept-loss` are the commands of `jobs::server_keys`.

use std::path::PathBuf;

use clap::value_parser;
use serde_json::json;

use super::console::Console;
use super::flags::StoreFlag;
use crate::crypto::tls::{Authority, Certificate, CertificateOptions, MAX_DAYS};
use crate::jobs::server_keys::{ServerKeys, TrustedKey};
use crate::util::error::{Error, Result};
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
    /// Note the CA and the package key in the store, as `serve` does if it may write there
    Note(Served),
    /// Give up the CA and the package key that the state folder has lost, so that new ones may be made
    AcceptLoss(Served),
}

/// A state folder, and the store that is served with it.
#[derive(clap::Args)]
struct Served {
    #[command(flatten)]
    state: State,

    #[command(flatten)]
    store: StoreFlag,
}

impl Served {
    fn keys(&self) -> Result<ServerKeys> {
        let state = &self.state.state;
        let certificate = Certificate::read(&Authority::at(state).certificate_path()).ok();
        let names = Vec::from_iter(certificate.into_iter().flat_map(|certificate| certificate.names));
        Ok(ServerKeys::new(&self.store.store.existing()?, state, &CertificateOptions::new(&names, None)?))
    }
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

pub fn run(args: Args, console: &Console) -> Result<bool> {
    match &args.action {
        Action::Init(issue) => {
            let authority = Authority::at(&issue.state.state);
            let changed = authority.init(&CertificateOptions::new(&issue.san, issue.days)?)?;
            show(&authority, changed, 0, console)
        }
        Action::Renew(issue) => {
            let authority = Authority::at(&issue.state.state);
            authority.renew(&CertificateOptions::new(&issue.san, issue.days)?)?;
            show(&authority, true, 0, console)
        }
        Action::Show { state, min_days } => show(&Authority::at(&state.state), false, *min_days, console),
        Action::Note(served) => note(served, console),
        Action::AcceptLoss(served) => accept_loss(served, console),
    }
}

fn note(served: &Served, console: &Console) -> Result<bool> {
    let keys = served.keys()?;
    keys.check(&TrustedKey::ALL)?;
    let noted = keys.note(console)?;
    if noted.is_empty() {
        return Err(Error::failed(format!("there are no keys in {}", served.state.state.display()))
            .hint("name the folder that `serve` has with --state"));
    }
    console.result(true, &json!({"noted": noted}), || {
        let line = |(key, fingerprint): (&TrustedKey, &String)| {
            format!("The store knows the {} {fingerprint}.\n", key.description())
        };
        noted.iter().map(line).collect()
    })
}

fn accept_loss(served: &Served, console: &Console) -> Result<bool> {
    let lost = served.keys()?.accept_loss()?;
    let given_up =
        Vec::from_iter(lost.iter().map(|(key, fingerprint)| json!({"key": key, "fingerprint": fingerprint})));
    console.result(true, &json!({"given_up": given_up}), || {
        if lost.is_empty() {
            return "The state folder has lost no key.".into();
        }
        let line = |(key, fingerprint): &(TrustedKey, String)| {
            format!("Gave up the {} {fingerprint}.\n", key.description())
        };
        String::from_iter(lost.iter().map(line))
            + "Start the server, and run `stowage node-config` on every node with the new --ca-sha256."
    })
}

/// Shows the certificates. Returns false if either is outside its dates, or expires within `min_days`.
fn show(authority: &Authority, changed: bool, min_days: u32, console: &Console) -> Result<bool> {
    let certificate = authority.pair()?.certificate;
    let ca = Certificate::read(&authority.ca_path())?;
    let renew = |error: Error| match error.hint {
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
