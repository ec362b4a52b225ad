//! The name by which Argo CD knows an Application: `NAME` in its own namespace, and `NAMESPACE_NAME` in another.
//!
//! The name is the value of `$ARGOCD_APP_NAME`, and chooses a file that overrides the Application's settings.
//! So it can change which images are deployed, and must be mirrored. If it matters and the user's lists do
//! not say where Argo CD runs, that is a *problem*, which makes `preflight` fail.

use crate::discover::argo_settings::ArgoSettings;
use crate::discover::gitops::resources::Resource;
use crate::discover::gitops::{Cause, Problem};
use crate::util::yaml::Node;

/// Where Argo CD's own manifests install it.
const USUAL_NAMESPACE: &str = "argocd";

/// What Argo CD calls one Application.
pub struct InstanceName {
    pub assumed: String,
    /// The name that it has instead if Argo CD runs in another namespace. Set only where that is not known.
    pub alternative: Option<String>,
}

impl InstanceName {
    pub fn of(application: &Resource, settings: &ArgoSettings) -> Self {
        let namespace = application.namespace.as_str();
        let plain = application.name().to_owned();
        let qualified = format!("{namespace}_{plain}");
        if namespace.is_empty() || namespace == settings.namespace.as_deref().unwrap_or(USUAL_NAMESPACE) {
            Self { assumed: plain, alternative: None }
        } else if settings.namespace.is_some() {
            Self { assumed: qualified, alternative: None }
        } else {
            Self { assumed: plain, alternative: Some(qualified) }
        }
    }

    /// Whether a source uses the name, and that is not known.
    pub fn leaves_in_doubt(&self, source: &Node) -> bool {
        self.alternative.is_some()
            && source.to_yaml().replace("ARGOCD_APP_NAMESPACE", "").contains("ARGOCD_APP_NAME")
    }

    /// The files in a source's folder that override its settings, in the order in which they do.
    pub fn override_files(&self) -> [String; 2] {
        [".argocd-source.yaml".to_owned(), override_file(&self.assumed)]
    }
}

/// The file that overrides the settings of the Application of this name alone.
pub fn override_file(name: &str) -> String {
    format!(".argocd-source-{name}.yaml")
}

/// The problem for an Application whose name matters and is not known.
pub fn not_known() -> Problem {
    let message =
        "its source depends on its name, which is NAMESPACE_NAME unless Argo CD runs in its namespace";
    let hint = "say where Argo CD runs, by adding to the component: `argocd: {namespace: argocd}`";
    Problem::new(Cause::Unknown, message, hint).for_lack_of("Argo CD's namespace".to_owned())
}
