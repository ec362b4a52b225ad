//! `stowage serve`

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::value_parser;

use super::Console;
use super::flags::StoreFlag;
use crate::error::Result;
use crate::serve::{self, Log, Options};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: StoreFlag,

    /// The address and port
    #[arg(long, value_name = "ADDRESS", default_value = "0.0.0.0:5000", env = "STOWAGE_LISTEN")]
    listen: String,

    /// Where the server's keys and certificates are kept; never inside the store
    #[arg(long, value_name = "DIR", env = "STOWAGE_STATE")]
    state: Option<PathBuf>,

    /// What /epirepo serves, where the store has several distros or architectures
    #[arg(long, value_name = "DISTRO/ARCH", env = "STOWAGE_EPIREPO")]
    epirepo: Option<String>,

    /// Start without a store, and become ready once there is one
    #[arg(long, env = "STOWAGE_WAIT_FOR_STORE", value_parser = BoolishValueParser::new())]
    wait_for_store: bool,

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

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let seconds = |seconds: u32| Duration::from_secs(seconds.into());
    let options = Options {
        store: args.store.store,
        wait_for_store: args.wait_for_store,
        listen: args.listen,
        state: args.state,
        epirepo: args.epirepo,
        timeout: seconds(args.client_timeout),
        stop_delay: seconds(args.stop_delay),
        stop_timeout: seconds(args.stop_timeout),
    };
    let listening = |url: &str| {
        console.result(true, &serde_json::json!({"url": url}), || format!("listening on {url}")).map(drop)
    };
    super::block_on(serve::run(options, Log::new(std::io::stderr(), args.quiet), listening)).map(|()| true)
}
