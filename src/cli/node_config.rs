//! `stowage node-config`: prints the files that `jobs::node_config` plans for a node, or writes them below
//! `--root`.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::console::Console;
use super::flags::{self, DEFAULT_STORE};
use crate::jobs::node_config::noted::{ChosenFlags, Noted};
use crate::jobs::node_config::{self, Options, Program, Site};
use crate::model::digest::Digest;
use crate::store::Store;
use crate::util::error::{Error, Result};
use crate::util::progress::Reporter;

const PASSWORD: &str = "STOWAGE_PASSWORD";

#[derive(clap::Args)]
pub struct Args {
    /// The server as nodes reach it, such as https://repo.example:5000 [default: as this node has noted]
    #[arg(long, value_name = "URL", env = "STOWAGE_URL")]
    url: Option<String>,

    /// The program to set up; repeatable [default: as this node has noted]
    #[arg(long = "for", value_name = "PROGRAM", value_delimiter = ',', value_parser = programs())]
    programs: Vec<Program>,

    /// Write the files below this folder, such as /, in place of printing them
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,

    /// Read this store in place of asking the server: a folder, or s3://BUCKET/PREFIX [default: ./store, if it exists]
    #[arg(long, value_name = "STORE", env = "STOWAGE_STORE", value_parser = flags::store())]
    store: Option<Store>,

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

    /// Take the server, the programs and the choices from this node.json, in place of the node's own
    #[arg(long = "choices", value_name = "FILE")]
    note: Option<PathBuf>,

    /// Read the password from standard input
    #[arg(long)]
    password_stdin: bool,

    #[command(flatten)]
    choices: Choices,
}

// The flags that a node notes for later runs.
#[derive(clap::Args, Default, Serialize, Deserialize)]
#[serde(default)]
struct Choices {
    /// The user that nodes sign in as; the password is in STOWAGE_PASSWORD, or see --password-stdin
    #[arg(long, value_name = "NAME", env = "STOWAGE_USERNAME")]
    username: Option<String>,

    /// For apt and dnf, trust a package index that nobody has signed
    #[arg(long)]
    allow_unsigned: bool,

    /// The node's distro, where the store has several
    #[arg(long, value_name = "NAME", env = "STOWAGE_DISTRO")]
    distro: Option<String>,

    /// For containerd, k3s and RKE2, also send registries that the store lacks to the server
    #[arg(long)]
    all_registries: bool,

    /// For kubeadm, the first node's own address, or both for dual stack; a node with no default route needs it
    #[arg(long, value_name = "IP", value_delimiter = ',')]
    advertise_address: Vec<IpAddr>,

    /// For kubeadm, the pods' addresses; flannel's manifest needs 10.244.0.0/16
    #[arg(long, value_name = "CIDR", value_parser = subnets)]
    pod_subnet: Option<String>,

    /// For kubeadm, the Services' addresses; by default a subnet for each of the cluster's address families
    #[arg(long, value_name = "CIDR", value_parser = subnets)]
    service_subnet: Option<String>,

    /// For kubeadm, k3s, RKE2 and the pause image, this version in place of the newest in the store
    #[arg(long, value_name = "VERSION")]
    kubernetes: Option<String>,
}

impl Choices {
    /// The flags that were given.
    fn given(&self) -> ChosenFlags {
        let mut flags = json!(self).as_object().cloned().unwrap_or_default();
        flags.retain(|_, value| ![Value::Null, json!(false), json!([])].contains(value));
        flags
    }

    /// These choices, and the `noted` ones for the flags that were not given.
    fn or(&self, noted: &Noted) -> Result<Self> {
        let mut flags = noted.choices.clone();
        flags.extend(self.given());
        serde_json::from_value(flags.into()).map_err(|cause| {
            Error::invalid(format!("the choices in node.json cannot be read: {cause}"))
                .hint("give --url and --for")
        })
    }
}

impl Args {
    /// Fills in what a run without `--url` or `--for` leaves to the node's note.
    fn complete(&mut self, noted: Option<&Noted>) -> Result<()> {
        if self.url.is_some() && !self.programs.is_empty() {
            if self.store.is_none() && Path::new(DEFAULT_STORE).exists() {
                self.store = Some(Store::at(Path::new(DEFAULT_STORE)));
            }
            return Ok(());
        }
        let noted = noted.ok_or_else(|| {
            Error::invalid("--url and --for are required, since no earlier run has noted them on this node")
                .hint(
                    "for example: --url https://repo.example:5000 --ca-sha256 HASH --for containerd --root /",
                )
        })?;
        self.url.get_or_insert_with(|| noted.url.clone());
        if self.programs.is_empty() {
            self.programs = noted.programs()?;
        }
        self.choices = self.choices.or(noted)?;
        Ok(())
    }

    fn login(&self) -> Result<Option<(String, String)>> {
        match &self.choices.username {
            Some(user) => Ok(Some((user.clone(), password(user, self.password_stdin)?))),
            None if self.password_stdin => Err(Error::invalid("--password-stdin needs --username")),
            None => Ok(None),
        }
    }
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

fn password(user: &str, from_stdin: bool) -> Result<String> {
    if from_stdin {
        return crate::util::text::read_secret(std::io::stdin(), "standard input", 4096);
    }
    std::env::var(PASSWORD).map_err(|_| {
        Error::invalid(format!("the user {user} needs a password"))
            .hint(format!("add --password-stdin, or set {PASSWORD}"))
    })
}

pub fn run(mut args: Args, console: &Console) -> Result<bool> {
    let noted = match &args.note {
        Some(file) => Some(Noted::read(file)?),
        None => Noted::of_node(args.root.as_deref().unwrap_or(Path::new("/")))?,
    };
    args.complete(noted.as_ref())?;
    let chosen = args.choices.given();
    let login = args.login()?;
    let ca_sha256 = args.ca_sha256.as_deref().map(Digest::from_hex).transpose();
    let ca_sha256 = ca_sha256.map_err(|error| error.context("--ca-sha256"))?;
    let choices = args.choices;
    let options = Options {
        url: args.url.unwrap_or_default(),
        store: args.store.filter(|_| ca_sha256.is_none()),
        state: args.state,
        ca_file: args.ca_file,
        ca_sha256,
        noted_ca: noted.and_then(|noted| Some((noted.url, noted.ca?))),
        login,
        allow_unsigned: choices.allow_unsigned,
        distro: choices.distro,
        all_registries: choices.all_registries,
        advertise_address: choices.advertise_address,
        service_subnet: choices.service_subnet,
        pod_subnet: choices.pod_subnet,
        kubernetes: choices.kubernetes.as_deref().map(crate::discover::kubeadm::version).transpose()?,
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
            node_config::tree::complete(&site, &args.programs, chosen, &root, &mut setup)?;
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
