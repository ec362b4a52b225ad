//! The flags of every command that makes requests, and the HTTP client and mirrors that are built from them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::builder::BoolishValueParser;

use super::console::Console;
use crate::crypto::tls::Identity;
use crate::net::http::{Client, Options};
use crate::plan::mirrors::Mirrors;
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;

#[derive(clap::Args, Clone, Debug)]
#[command(next_help_heading = "Network")]
pub struct NetworkFlags {
    /// How many requests may be open at once
    #[arg(short, long, value_name = "N", default_value_t = 16, env = "STOWAGE_JOBS", value_parser = clap::value_parser!(u16).range(1..=1024))]
    jobs: u16,

    /// How often to ask a source again before going on to the next
    #[arg(long, value_name = "N", default_value_t = 3, env = "STOWAGE_RETRIES", value_parser = clap::value_parser!(u32).range(..=1000))]
    retries: u32,

    /// How long a source may send nothing, or next to nothing
    #[arg(long, value_name = "SECONDS", default_value = "15", env = "STOWAGE_TIMEOUT", value_parser = seconds)]
    timeout: Duration,

    /// Bytes a second over all transfers, such as 10M
    #[arg(long, value_name = "SIZE", env = "STOWAGE_LIMIT_RATE", value_parser = crate::util::text::parse_size)]
    limit_rate: Option<u64>,

    /// Also trust the CAs in this PEM file; repeatable
    #[arg(long, value_name = "FILE", env = "STOWAGE_CA_FILE")]
    ca_file: Vec<PathBuf>,

    /// Show this PEM certificate to servers that ask for one
    #[arg(long, value_name = "FILE", env = "STOWAGE_CLIENT_CERT")]
    client_cert: Option<PathBuf>,

    /// Its key [default: in the same file]
    #[arg(long, value_name = "FILE", env = "STOWAGE_CLIENT_KEY", requires = "client_cert")]
    client_key: Option<PathBuf>,

    /// Speak plain HTTP to this registry; repeatable
    #[arg(long, value_name = "HOST", value_delimiter = ',', env = "STOWAGE_PLAIN_HTTP")]
    plain_http: Vec<String>,
}

/// Parses a flag's duration in seconds, such as `15`, `0.5` or `30s`.
pub fn seconds(text: &str) -> Result<Duration> {
    let seconds = text
        .trim()
        .trim_end_matches('s')
        .parse::<f64>()
        .ok()
        .filter(|seconds| (0.001..=86_400.0).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| Error::invalid("expected a number of seconds, up to 86400"))
}

impl NetworkFlags {
    /// Turns retries off, for a command that can do without an answer.
    pub fn impatient(self) -> Self {
        Self { retries: 0, ..self }
    }

    /// An HTTP client that reports to the console.
    pub fn client(&self, console: &Console) -> Result<Client> {
        self.client_for(console.network_reporter())
    }

    /// An HTTP client that reports to `reporter`, such as a server's log.
    pub fn client_for(&self, reporter: Arc<dyn Reporter>) -> Result<Client> {
        let host =
            |typed: &String| typed.trim().trim_start_matches("http://").trim_end_matches('/').to_owned();
        let options = Options {
            jobs: self.jobs.into(),
            retries: self.retries,
            timeout: self.timeout,
            limit_rate: self.limit_rate,
            ca_files: self.ca_file.clone(),
            identity: self.client_cert.clone().map(|file| Identity::new(file, self.client_key.clone())),
            plain_http: self.plain_http.iter().map(host).collect(),
        };
        Client::new(options, reporter)
    }
}

#[derive(clap::Args, Clone, Debug)]
pub struct MirrorFlags {
    /// Try TARGET first for what starts with PREFIX; repeatable
    #[arg(long, value_name = "PREFIX=TARGET", value_delimiter = ',', env = "STOWAGE_MIRROR")]
    mirror: Vec<String>,

    /// Use no source but mirrors
    #[arg(long, env = "STOWAGE_MIRRORS_ONLY", value_parser = BoolishValueParser::new())]
    mirrors_only: bool,
}

impl MirrorFlags {
    /// Puts the flags' mirrors ahead of the lists'.
    pub fn apply(&self, listed: &mut Mirrors) -> Result<()> {
        let mut mirrors = Mirrors::default();
        for pair in &self.mirror {
            let (prefix, target) = pair.split_once('=').ok_or_else(|| {
                Error::invalid("--mirror takes PREFIX=TARGET")
                    .hint("for example: --mirror k8s.gcr.io=registry.k8s.io")
            })?;
            mirrors.add(prefix, target).map_err(|error| error.context("--mirror"))?;
        }
        mirrors.only = self.mirrors_only;
        listed.prepend(mirrors);
        Ok(())
    }
}
