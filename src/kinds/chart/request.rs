//! What Helm gets when its repository's URL is one of the server's own: `/charts`, or a path below `/helm/`.

use super::answer::{Mirrored, Offered};
use super::record::Held;
use super::{helm, routes};
use crate::check::finding::Problem;
use crate::check::stored::not_stored;
use crate::store::View;
use crate::util::wording::some_of;

/// A chart, as a client asks one of the server's Helm repositories for it.
pub struct HelmRequest<'a> {
    /// The repository's path on the server, decoded and with no slash in front.
    pub repository: &'a str,
    pub name: &'a str,
    /// A version or a range; `None` is the highest release.
    pub version: Option<&'a str>,
}

impl HelmRequest<'_> {
    /// The stored chart that the client gets.
    pub fn find<'v>(&self, view: &'v View) -> Result<Held<'v>, Problem> {
        let mut offered = self.offered(view);
        offered.retain(|held| held.name == self.name);
        if offered.is_empty() {
            return Err(not_stored("not in the store"));
        }
        let versions = Vec::from_iter(offered.iter().map(|held| held.version.to_owned()));
        let chosen = helm::choose(versions.clone(), self.version).ok();
        let held = offered.into_iter().find(|held| Some(held.version) == chosen.as_deref());
        held.ok_or_else(|| not_stored(format!("the store has only {}", some_of(&versions, 3))))
    }

    /// All charts in the repository's index.
    fn offered<'v>(&self, view: &'v View) -> Vec<Held<'v>> {
        if self.repository == "charts" {
            return Offered::of(view).all(view).collect();
        }
        let index = format!("/{}/index.yaml", self.repository);
        let mirrored = Mirrored::of(view);
        let offered = routes::requested(&index).and_then(|(path, _)| mirrored.0.get(&path));
        offered.map(|offered| offered.all(view).collect()).unwrap_or_default()
    }
}
