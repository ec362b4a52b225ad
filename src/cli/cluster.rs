//! `stowage cluster`: the flags and output of `jobs::upkeep::clusters`, which notes what clusters use so that `gc`
//! keeps it.

use std::path::PathBuf;

use serde_json::json;

use super::console::{Console, table};
use super::flags::StoreFlag;
use crate::discover::cluster::ClusterSource;
use crate::jobs::upkeep::clusters::{self, ArtifactInUse, NoteSummary, Synced};
use crate::needs::clusters::update::Effect;
use crate::util::error::Result;
use crate::util::wording::{count, some_of};

const MAX_NAME_LENGTH: usize = 253;
const NO_CLUSTER: &str =
    "This store knows of no cluster, so nothing is kept because it runs; see `stowage cluster sync`.";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Note what a cluster uses; from then on every `gc` keeps it
    Sync {
        /// The kubeconfig's context [default: the current one; in a pod, its own cluster]
        #[arg(long, value_name = "CONTEXT", conflicts_with = "from")]
        context: Option<String>,

        /// What to call the cluster [default: the context's name]
        #[arg(long, value_name = "NAME", value_parser = parse_name)]
        name: Option<String>,

        /// Read the output of `kubectl get -o json` in place of the cluster; `-` is stdin; repeatable
        #[arg(long, value_name = "FILE")]
        from: Vec<PathBuf>,

        #[command(flatten)]
        store: StoreFlag,
    },
    /// Show the clusters that the store knows of, and how old each note is
    List(StoreFlag),
    /// Drop a cluster's note, so that `gc` no longer keeps what it used
    Forget {
        /// As `cluster list` shows it
        #[arg(value_name = "NAME")]
        name: String,

        #[command(flatten)]
        store: StoreFlag,
    },
}

fn parse_name(typed: &str) -> Result<String, String> {
    let name = typed.trim();
    if name.is_empty() || name.len() > MAX_NAME_LENGTH || name.contains(char::is_control) {
        return Err(format!("a name is one line of 1 to {MAX_NAME_LENGTH} bytes"));
    }
    Ok(name.to_owned())
}

pub fn run(args: Args, console: &Console) -> Result<bool> {
    match args.action {
        Action::Sync { context, name, from, store } => {
            let source =
                if from.is_empty() { ClusterSource::Live { context } } else { ClusterSource::Files(from) };
            let synced = clusters::sync(&store.store.existing()?, &source, name.as_deref(), console)?;
            console.result(synced.effect == Effect::Replaced, &synced, || synced_text(&synced))
        }
        Action::List(StoreFlag { store }) => {
            let notes = clusters::list(&store.existing()?)?;
            console.result(true, &json!({"clusters": notes}), || list_text(&notes))
        }
        Action::Forget { name, store } => {
            clusters::forget(&store.store.existing()?, &name, console)?;
            let text = || format!("Forgot the cluster `{name}`. `gc` no longer keeps what it used.");
            console.result(true, &json!({"forgotten": name}), text)
        }
    }
}

fn synced_text(Synced { cluster, effect, changed }: &Synced) -> String {
    let mut text = String::from_iter(cluster.doubts.iter().map(|doubt| format!("not read: {doubt}\n")));
    text += match effect {
        Effect::Replaced if *changed => "",
        Effect::Replaced => "Nothing has changed.\n",
        Effect::Partial => {
            "The read was partial, so it only added to the note, which may lack something that runs.\n"
        }
        Effect::Older => {
            "The store has a newer read, so this one only added to the note. If a clock was wrong, run \
             `stowage cluster forget` and sync again.\n"
        }
    };
    let images = count(cluster.images, "image");
    let sources = count(cluster.sources, "source");
    let kept = count(cluster.keeps, "artifact");
    text + &format!("The note `{}` has {images} and {sources}. Every `gc` keeps {kept} for it.", cluster.name)
}

fn list_text(notes: &[NoteSummary]) -> String {
    if notes.is_empty() {
        return NO_CLUSTER.to_owned();
    }
    let row = |note: &NoteSummary| {
        [
            note.name.clone(),
            note.time.clone(),
            note.age(),
            note.images.to_string(),
            note.sources.to_string(),
            note.keeps.to_string(),
            if note.doubts.is_empty() {
                String::new()
            } else {
                format!("partial: {}", some_of(&note.doubts, 1))
            },
        ]
    };
    table(["CLUSTER", "READ", "AGE", "IMAGES", "SOURCES", "KEEPS", ""], notes.iter().map(row))
}

/// A table of artifacts, each with a cluster and an object that uses it.
pub fn in_use_table(artifacts: &[ArtifactInUse]) -> String {
    let row = |used: &ArtifactInUse| {
        [used.kind.to_string(), used.label.clone(), used.cluster.clone(), used.user.clone()]
    };
    table(["KIND", "NAME", "CLUSTER", "USED BY"], artifacts.iter().map(row))
}

/// A line for each note that says how far `gc` can rely on it, or one that says that there is none.
pub fn notes_text(notes: &[NoteSummary]) -> String {
    if notes.is_empty() {
        return format!("{NO_CLUSTER}\n");
    }
    let mut text = String::new();
    for note in notes {
        let kept = count(note.keeps, "artifact");
        text += &format!("The cluster `{}` was read {} ago, and uses {kept}.", note.name, note.age());
        if !note.doubts.is_empty() {
            text += &format!(" Its last read was partial, so it may use more: {}", some_of(&note.doubts, 1));
        }
        text.push('\n');
    }
    text
}
