//! `stowage serve`: turns the flags into the options of `jobs::serve`, and runs it. `record` shares
//! [`ServerFlags`].

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::value_parser;

use super::console::Console;
use super::flags::StoreFlag;
use crate::crypto::tls::{Authority, CertificateOptions, PairSource};
use crate::jobs::serve::{self, Log, Options};
use crate::store::Store;
use crate::util::error::Result;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreFlag,

    /// The address and port
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:5000", env = "STOWAGE_LISTEN")]
    listen: String,

    #[command(flatten)]
    server: ServerFlags,

    /// A user of --htpasswd who may read, write and delete everything; repeatable
    #[arg(long = "writer", value_name = "NAME", value_delimiter = ',', env = "STOWAGE_WRITER")]
    writers: Vec<String>,

    /// What each user may read, write and delete, and which tags are immutable; taken up again when it changes
    #[arg(long, value_name = "FILE", env = "STOWAGE_ACCESS")]
    access: Option<PathBuf>,

    /// Let anyone read everything with no password, even what upstream gave only to a login
    #[arg(long, env = "STOWAGE_ANONYMOUS_READ", value_parser = BoolishValueParser::new())]
    anonymous_read: bool,

    /// Take pushes of the site's own images: from the users of --writer or --access, or from anyone on loopback
    #[arg(long, env = "STOWAGE_ALLOW_PUSH", value_parser = BoolishValueParser::new())]
    allow_push: bool,

    /// The largest blob that may be pushed, such as 10GiB [default: what the disk holds]
    #[arg(long, value_name = "SIZE", value_parser = crate::util::text::parse_size, env = "STOWAGE_MAX_UPLOAD")]
    max_upload: Option<u64>,

    /// What /epirepo serves, where the store has several distros or architectures
    #[arg(long, value_name = "DISTRO/ARCH", env = "STOWAGE_EPIREPO")]
    epirepo: Option<String>,

    /// Start without a store, and become ready once there is one
    #[arg(long, env = "STOWAGE_WAIT_FOR_STORE", value_parser = BoolishValueParser::new())]
    wait_for_store: bool,

    /// With a store on S3, send clients there for large blobs, by signed URLs
    #[arg(long, env = "STOWAGE_REDIRECT", value_parser = BoolishValueParser::new())]
    redirect: bool,
}

/// What `serve` and `record` share.
#[derive(clap::Args)]
pub struct ServerFlags {
    /// Where the server's keys and certificates are kept; never inside the store
    #[arg(long, value_name = "DIR", env = "STOWAGE_STATE")]
    state: Option<PathBuf>,

    /// Keep a CA and a certificate in --state, and renew it in time
    #[arg(long, value_name = "auto", value_parser = ["auto"], hide_possible_values = true, env = "STOWAGE_TLS")]
    #[arg(requires = "state", conflicts_with_all = ["tls_cert", "tls_key"])]
    tls: Option<String>,

    /// With --tls auto, a name or address to add to localhost and this host's own; repeatable
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "tls", env = "STOWAGE_SAN")]
    san: Vec<String>,

    /// A certificate chain in PEM; taken up again when it changes
    #[arg(long, value_name = "FILE", requires = "tls_key", env = "STOWAGE_TLS_CERT")]
    tls_cert: Option<PathBuf>,

    /// Its private key
    #[arg(long, value_name = "FILE", requires = "tls_cert", env = "STOWAGE_TLS_KEY")]
    tls_key: Option<PathBuf>,

    /// Ask for a password on every route but the probes; bcrypt, as `htpasswd -B` writes it
    #[arg(long, value_name = "FILE", env = "STOWAGE_HTPASSWD")]
    htpasswd: Option<PathBuf>,

    /// Cut off a client that stalls for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 60, env = "STOWAGE_CLIENT_TIMEOUT")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    client_timeout: u32,

    /// After SIGTERM, fail /readyz but accept requests for this long
    #[arg(long, value_name = "SECONDS", default_value_t = 0, env = "STOWAGE_STOP_DELAY")]
    stop_delay: u32,

    /// Then give transfers this long to finish
    #[arg(long, value_name = "SECONDS", default_value_t = 300, env = "STOWAGE_STOP_TIMEOUT")]
    stop_timeout: u32,

    #[arg(from_global)]
    quiet: bool,
}

impl ServerFlags {
    /// The options of a read-only server, and its log. `serve` adds its own flags to them.
    pub fn options(self, store: Store, listen: String) -> Result<(Options, Log)> {
        let seconds = |seconds: u32| Duration::from_secs(seconds.into());
        let tls = match (self.tls.and(self.state.as_deref()), self.tls_cert.zip(self.tls_key)) {
            (Some(state), _) => {
                Some(PairSource::Auto(Authority::at(state), CertificateOptions::new(&self.san, None)?))
            }
            (None, files) => files.map(|(certificate, key)| PairSource::Files { certificate, key }),
        };
        let options = Options {
            tls,
            htpasswd: self.htpasswd,
            store,
            listen,
            state: self.state,
            timeout: seconds(self.client_timeout),
            stop_delay: seconds(self.stop_delay),
            stop_timeout: seconds(self.stop_timeout),
            ..Options::default()
        };
        Ok((options, Log::new(std::io::stderr(), self.quiet)))
    }
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let Args {
        store,
        listen,
        server,
        writers,
        access,
        anonymous_read,
        allow_push,
        max_upload,
        epirepo,
        wait_for_store,
        redirect,
    } = args;
    let (options, log) = server.options(store.store.for_server(), listen)?;
    let options = Options {
        writers,
        access,
        anonymous_read,
        allow_push,
        max_upload,
        epirepo,
        wait_for_store,
        redirect,
        ..options
    };
    let listening = |url: &str| {
        console.result(true, &serde_json::json!({"url": url}), || format!("listening on {url}")).map(drop)
    };
    super::block_on(async {
        serve::run(serve::bind(&options.listen).await?, options, log, listening).await
    })?;
    Ok(true)
}
