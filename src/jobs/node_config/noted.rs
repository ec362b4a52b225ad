//! The *note* that `node-config` leaves on a node: the server, the programs and the choices. A later run or
//! check then needs no flags. It has no password.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Program, Setup, Site, hook};
use crate::util::error::{Error, Origin, Result};

const PATH: &str = "/etc/stowage/node.json";
/// The key of the choice that belongs to one server.
const USER: &str = "username";

/// The value of each flag that was given, by its name.
pub type ChosenFlags = Map<String, Value>;

/// What earlier runs on a node were told.
#[derive(Serialize, Deserialize)]
pub struct Noted {
    pub url: String,
    programs: Vec<String>,
    pub choices: ChosenFlags,
    /// The CA that the server was trusted by, in PEM form.
    pub ca: Option<String>,
}

impl Noted {
    /// The note of the node below `root`, if it has one.
    pub fn of_node(root: &Path) -> Result<Option<Self>> {
        let path = hook::below(root, PATH);
        path.exists().then(|| Self::read(&path)).transpose()
    }

    pub fn read(path: &Path) -> Result<Self> {
        serde_json::from_str(&crate::util::text::read(path, 16 << 20)?).map_err(|cause| {
            Origin::new(path.display().to_string(), cause.line() as u32)
                .invalid(cause.to_string())
                .hint("delete the file, and run `node-config` with --url and --for")
        })
    }

    pub fn programs(&self) -> Result<Vec<Program>> {
        let program = |name: &String| {
            let found = Program::NAMES.into_iter().find(|(known, _)| *known == name.as_str());
            let unknown = || Error::invalid(format!("{PATH} names the unknown program `{name}`"));
            found.map(|(_, program)| program).ok_or_else(unknown)
        };
        self.programs.iter().map(program).collect()
    }

    /// Adds the note of this run to `setup`, and returns whether it names a user. The programs that earlier runs
    /// have set up stay in it, with their choices.
    pub(super) fn add(
        site: &Site,
        programs: &[Program],
        choices: ChosenFlags,
        root: &Path,
        setup: &mut Setup,
    ) -> Result<bool> {
        let on_nodes = programs.iter().filter(|program| program.is_on_nodes());
        let names = on_nodes.filter_map(|program| Program::NAMES.iter().find(|(_, known)| known == program));
        let programs = names.map(|(name, _)| (*name).to_owned()).collect();
        let mut note = Self { url: site.url.clone(), programs, choices, ca: site.ca.clone() };
        if let Some(earlier) = Self::of_node(root)? {
            note.inherit(earlier);
        }
        note.programs.sort();
        note.programs.dedup();
        note.choices.sort_keys();
        let text = serde_json::to_string_pretty(&note).map_err(|cause| Error::failed(cause.to_string()))?;
        setup.verbatim(PATH, text + "\n", false);
        Ok(note.choices.contains_key(USER))
    }

    fn inherit(&mut self, mut earlier: Self) {
        if earlier.programs.iter().all(|name| self.programs.contains(name)) {
            return;
        }
        if earlier.url != self.url {
            earlier.choices.remove(USER);
        }
        self.programs.extend(earlier.programs);
        for (flag, value) in earlier.choices {
            self.choices.entry(flag).or_insert(value);
        }
    }
}
