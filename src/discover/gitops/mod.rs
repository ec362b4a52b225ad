//! Works out what GitOps resources would deploy, so that those images, charts and repositories can be
//! mirrored.
//!
//! A resource such as a Flux `HelmRelease` or an Argo CD `Application` names no image. It points at a
//! *source*: a chart, a Git repository, an OCI artifact or a file. To *follow* it is to do what its
//! controller would do: read the source, run Helm or Kustomize, and look at the resulting resources, which
//! may deploy more in turn. No cluster is involved. One try at following one resource is an *attempt*.
//!
//! This module fetches nothing itself: [`Follower::advance`] says which sources it needs in order to go on.
//! Each tool whose resources are followed is a [`Deployer`] in a folder of its own.

mod argo;
mod attempt;
mod cycles;
mod data;
mod entrances;
mod flux;
mod flux_operator;
mod follower;
mod foreign;
mod give_up;
mod given;
mod hash;
mod helm_answers;
mod helm_dependencies;
mod helm_doubts;
mod helm_questions;
mod helm_run;
mod helm_secrets;
mod home;
mod ignore;
mod in_use;
mod k3s;
mod kustomization;
mod kustomize_charts;
mod kustomize_edits;
mod labels;
mod listing;
mod outcome;
mod probe;
mod release;
mod resources;
mod roots;
mod selector;
mod signs;
mod source;
mod template;
mod template_uses;
mod tree;
mod unknown_shapes;
mod unknowns;
mod verification;

use std::collections::HashMap;
use std::path::PathBuf;

use super::go_template;
use super::scan::{self, DeploymentSigns, Scanner};
use crate::util::error::{Error, Result};
use crate::util::yaml::Node;
use attempt::{Attempt, AttemptResult};
use resources::{Resource, Resources};

pub use follower::Follower;
pub use home::Home;
pub use in_use::{DeployerList, SourcesInUse};
pub use outcome::{Cause, Declared, Followed, Need, Problem, Rendered, Renders, Step};
pub use release::{Release, Values};
pub use roots::{Root, Roots};
pub use source::{Source, SourceType, as_https};
pub use tree::Tree;
pub use verification::{ROOT_SECRET, SignerPatterns, Verification, VerifyMethod};

/// Every deployer. No other code outside a deployer's folder names it.
const DEPLOYERS: [&dyn Deployer; 4] = [&flux::Flux, &flux_operator::FluxOperator, &argo::ArgoCd, &k3s::K3s];

/// A tool that runs in a cluster and deploys what its resources describe.
///
/// No method has a default, so the compiler asks a new deployer every question.
trait Deployer {
    /// What a resource of this API group and kind does. `None` if it is not one of this deployer's.
    fn role(&self, group: &str, kind: &str) -> Option<Role>;

    /// Whether a template that cannot be read as YAML seems to hold one of this deployer's resources.
    fn is_named_in(&self, text: &str) -> bool;

    /// The kind and name of each resource that this deployer creates from `resource`, and that others
    /// may refer to. It is asked about every resource, and answers `None` for one that it creates nothing
    /// from.
    fn generated_by(&self, resource: &Resource) -> Option<Vec<(String, String)>>;

    /// Records in `attempt` what a resource fetches and deploys. It is called only for a resource that
    /// [`Deployer::role`] has given a role other than [`Role::NotFollowed`].
    fn follow(&self, attempt: &mut Attempt<'_>, resource: &Resource) -> AttemptResult;

    /// The kinds that say what this deployer fetches in a running cluster.
    fn lists_in_cluster(&self) -> &'static [DeployerList];
}

/// The part that a resource plays in a deployment. It decides when the resource is followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Role {
    /// It applies manifests, which may be among the files that are scanned.
    AppliesFiles,
    InstallsChart,
    /// It is there for other resources to refer to, and is followed by itself only if none does.
    Supports,
    /// It deploys something through the named tool, in a way that is reported and not followed.
    NotFollowed(&'static str),
}

/// The deployer that a document belongs to, and the role that it gives the document.
fn deployer_of(document: &Node) -> Option<(&'static dyn Deployer, Role)> {
    let (group, kind) = group_and_kind(document)?;
    DEPLOYERS.into_iter().find_map(|deployer| Some((deployer, deployer.role(group, kind)?)))
}

/// `None` for an ordinary resource, which deploys nothing else.
fn role_of(document: &Node) -> Option<Role> {
    match deployer_of(document) {
        Some((_, role)) => Some(role),
        None => foreign::tool_of(document).map(Role::NotFollowed),
    }
}

fn group_and_kind(document: &Node) -> Option<(&str, &str)> {
    let (group, _version) = document.text_at("apiVersion")?.split_once('/')?;
    Some((group, document.text_at("kind")?))
}

/// Whether a template that cannot be read as YAML seems to hold a resource of any deployer.
fn names_a_deployer(text: &str) -> bool {
    DEPLOYERS.iter().any(|deployer| deployer.is_named_in(text))
}

/// A scanner that notices the resources of every deployer, and of the tools that are not followed.
pub fn scanner(options: &scan::Options) -> Result<Scanner<'_>> {
    let signs = DeploymentSigns {
        in_resource: |resource| role_of(resource).is_some(),
        in_path: |path| foreign::tool_of_file(path).is_some(),
        in_template: names_a_deployer,
    };
    Scanner::new(options, signs)
}

/// The kinds that say what any deployer fetches in a running cluster.
pub fn lists_in_cluster() -> impl Iterator<Item = &'static DeployerList> {
    DEPLOYERS.into_iter().flat_map(|deployer| deployer.lists_in_cluster())
}

/// Whether this machine can render a chart.
pub fn has_helm() -> bool {
    super::render::Renderer::helm().is_some()
}

/// How much work a run may do. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    /// It only reads the user's files, and runs no program.
    Files,
    /// It also builds the Kustomizations and renders the charts that need nothing fetched.
    Local,
    /// It also reads fetched sources.
    Sources,
}

/// The fetched content of a source, which the caller gives to [`Follower::supply`].
pub struct Supplied {
    /// A file or folder inside one that [`Follower::folder`] returned.
    pub path: PathBuf,
    /// Identifies the content that was fetched, so that a later run can tell whether it has changed.
    pub pin: String,
}

/// The state that all attempts share. An attempt only reads it.
struct SharedState {
    roots: Roots,
    reach: Reach,
    /// Whether the charts and Kustomizations that no resource deploys are built. If not, a scan's estimate
    /// of their images stands.
    builds: bool,
    home: home::Home,
    /// The temporary folder that holds all that is fetched or generated.
    scratch: PathBuf,
    resources: Resources,
    unknowns: unknowns::Unknowns,
    /// The result of fetching each source. A failure has no error if the caller reports it elsewhere.
    supplied: HashMap<Source, Result<Supplied, Option<Error>>>,
    /// Renders from an earlier run, which are used in place of running Helm.
    renders: Renders,
}
