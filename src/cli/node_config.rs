//! `stowage node-config`: prints the files that `jobs::node_config` plans for a node, or writes them below
//! `--root`.

use std::net::IpAddr;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::json;

use super::console::Console;
use super::flags::StoreFlag;
use crate::jobs::node_config::{self, Options, Program, Site};
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;

const PASSWORD: &str = "STOWAGE_PASSWORD";

#[derive(clap::Args)]
pub struct Args {
    /// The server as nodes reach it, such as https://repo.example:5000
    #[arg(long, value_name = "URL", env = "STOWAGE_URL")]
    url: String,

    /// The program to set up; repeatable
    #[arg(long = "for", value_name = "PROGRAM", required = true, value_delimiter = ',', value_parser = programs())]
    programs: Vec<Program>,

    /// Write the files below this folder, such as /, in place of printing them
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,

    #[command(flatten)]
    store: StoreFlag,

    /// The server's state folder, for its CA and its package key
    #[arg(long, value_name = "DIR", env = "STOWAGE_STATE")]
    state: Option<PathBuf>,

    /// The CA that nodes are to trust, if it is not the one in --state
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,

    /// Ask the server, and trust it if its CA has this hash, which `serve` and `cert show` print
    #[arg(long, value_name = "HASH", env = "STOWAGE_CA_SHA256")]
    ca_sha256: Option<String>,

    /// Change nothing, and check that this node really uses the mirror
    #[arg(long)]
    check: bool,

    /// The user that nodes sign in as; the password is in STOWAGE_PASSWORD, or see --password-stdin
    #[arg(long, value_name = "NAME", env = "STOWAGE_USERNAME")]
    username: Option<String>,

    /// Read the password from standard input
    #[arg(long, requires = "username")]
    password_stdin: bool,

    /// The node's distro, where the store has several
    #[arg(long, value_name = "NAME", env = "STOWAGE_DISTRO")]
    distro: Option<String>,

    /// For containerd, k3s and RKE2, also send registries that the store lacks to the server
    #[arg(long)]
    all_registries: bool,

    /// For kubeadm, the first node's own address; a node with no default route needs it
    #[arg(long, value_name = "IP", value_delimiter = ',')]
    advertise_address: Vec<IpAddr>,

    /// For kubeadm, the pods' addresses; flannel's manifest needs 10.244.0.0/16
    #[arg(long, value_name = "CIDR", value_parser = subnets)]
    pod_subnet: Option<String>,

    /// For kubeadm, the Services' addresses; by default a subnet for each of the cluster's address families
    #[arg(long, value_name = "CIDR", value_parser = subnets)]
    service_subnet: Option<String>,

    /// For kubeadm and the pause image, this version in place of the newest in the store
    #[arg(long, value_name = "VERSION")]
    kubernetes: Option<String>,
}

/// Parses `--pod-subnet`: subnets separated by commas, since a dual-stack cluster has two.
fn subnets(text: &str) -> Result<String, &'static str> {
    let is_subnet = |subnet: &str| subnet.parse::<ipnet::IpNet>().is_ok();
    text.split(',').all(is_subnet).then(|| text.into()).ok_or("write it as 10.244.0.0/16")
}

/// The parser of `--for`.
fn programs() -> impl TypedValueParser<Value = Program> {
    PossibleValuesParser::new(Program::NAMES.map(|(name, _)| name)).try_map(|typed| {
        Program::NAMES
            .into_iter()
            .find(|(name, _)| *name == typed)
            .map(|(_, program)| program)
            .ok_or("unknown")
    })
}

fn password(from_stdin: bool) -> Result<String> {
    if from_stdin {
        return crate::util::text::read_secret(std::io::stdin(), "standard input", 4096);
    }
    std::env::var(PASSWORD).map_err(|_| {
        Error::invalid("--username needs a password").hint(format!("add --password-stdin, or set {PASSWORD}"))
    })
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    let options = Options {
        url: args.url,
        store: args.store.store,
        state: args.state,
        ca_file: args.ca_file,
        ca_sha256: args.ca_sha256,
        login: args
            .username
            .map(|user| password(args.password_stdin).map(|password| (user, password)))
            .transpose()?,
        distro: args.distro,
        all_registries: args.all_registries,
        advertise_address: args.advertise_address,
        pod_subnet: args.pod_subnet,
        service_subnet: args.service_subnet,
        kubernetes: args.kubernetes.as_deref().map(crate::discover::kubeadm::version).transpose()?,
    };
    let site = Site::read(options, console)?;
    if args.check {
        let root = args.root.unwrap_or_else(|| "/".into());
        let report = node_config::check::run(&site, &args.programs, &root)?;
        return console.result(report.is_ok(), &report, || report.to_string());
    }
    let mut setup = node_config::plan(&site, &args.programs)?;
    let printed = match args.root {
        None => console.result(true, &setup, || {
            let files = setup.files.iter().map(|file| format!("# ==> {} <==\n{}", file.path, file.content));
            Vec::from_iter(files).join("\n")
        }),
        Some(root) => {
            let written = setup.write(&root)?;
            let files = Vec::from_iter(
                written
                    .iter()
                    .map(|(path, changed)| json!({"path": path.to_string_lossy(), "changed": changed})),
            );
            console.result(true, &json!({"files": files, "notes": setup.notes}), || {
                let verb = |changed: bool| if changed { "wrote" } else { "unchanged" };
                written
                    .iter()
                    .map(|(path, changed)| format!("{} {}\n", verb(*changed), path.display()))
                    .collect()
            })
        }
    };
    for note in setup.notes.iter() {
        console.note(&format!("note: {note}"));
    }
    printed
}
