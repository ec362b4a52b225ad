//! Reads the logins and certificates that `helm repo add` has saved, so that private chart repositories work
//! here as they do in Helm.

use std::path::PathBuf;

use super::{Credential, Login, TlsFiles, config_home, load, variable};
use crate::crypto::tls::Identity;
use crate::model::url::HttpUrl;
use crate::util::error::Origin;
use crate::util::progress::Reporter;
use crate::util::yaml::{self, Duplicates, Node};

/// One entry of Helm's `repositories.yaml`.
pub struct HelmRepository {
    pub url: HttpUrl,
    pub login: Option<Login>,
    pub tls: TlsFiles,
}

/// A file in Helm's own folder.
pub fn config(file: &str) -> Option<PathBuf> {
    Some(variable("HELM_CONFIG_HOME").or_else(|| config_home("helm"))?.join(file))
}

/// The entries of Helm's `repositories.yaml`. There are none if the file is missing or cannot be read.
pub fn repositories(reporter: &dyn Reporter) -> Vec<HelmRepository> {
    let path = variable("HELM_REPOSITORY_CONFIG").or_else(|| config("repositories.yaml"));
    let read = |text: &str, name: &str| {
        let document = yaml::documents(text, name, Duplicates::Keep).next().transpose().map_err(|error| {
            // Keep only the place of the parser's error, since its message may quote a password.
            let place = error.origin.unwrap_or_else(|| Origin::new(name, 0));
            place
                .invalid("this is not valid YAML")
                .hint("mend it, or delete it and run `helm repo add` again")
        })?;
        let entries =
            document.iter().filter_map(|document| document.get("repositories")).flat_map(Node::items);
        Ok(entries.filter_map(|entry| repository(entry, name)).collect())
    };
    path.and_then(|path| load(&path, reporter, read)).unwrap_or_default()
}

fn repository(entry: &Node, file: &str) -> Option<HelmRepository> {
    let field = |key| entry.text_at(key).filter(|text| !text.is_empty());
    let login = field("username").zip(field("password")).map(|(user, password)| Login {
        credential: Credential::Password(user.into(), password.into()),
        place: file.into(),
    });
    let identity = field("certFile")
        .map(|certificate| Identity::new(certificate.into(), field("keyFile").map(Into::into)));
    let tls = TlsFiles { roots: field("caFile").map(PathBuf::from).into_iter().collect(), identity };
    Some(HelmRepository { url: field("url")?.parse().ok()?, login, tls })
}
