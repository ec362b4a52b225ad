//! How a listed chart is to be rendered, so that the images in its templates can be found.
//!
//! This only reads the entry's `values:`, `release:` and similar keys. `discover` runs Helm.

use super::schema;
use crate::discover::gitops::{Release, Source, Tree, Values};
use crate::plan::scope::Scope;
use crate::plan::want::Location;
use crate::util::error::{Error, Origin, Result};
use crate::util::yaml::{At, Value};

/// The settings for one `helm template` run of a listed chart.
#[derive(Clone, Debug, PartialEq)]
pub struct Render {
    /// Its chart is filled in by [`Render::of_label`], since a label may still change.
    release: Release,
    /// Where the entry is in its list.
    pub origin: Origin,
}

impl Render {
    /// Reads the settings from an entry. `None` if it is not to be rendered. `name` is the chart's name, if
    /// known, which is the default for the release's.
    pub fn read(scope: &Scope<'_>, entry: &At<schema::Chart>, name: Option<&str>) -> Result<Option<Self>> {
        let schema::Chart { render, values, release, namespace, kube_version, api_versions, .. } =
            &entry.value;
        // Any setting for a render implies `render: true`, unless the entry says otherwise.
        let implied = !values.is_empty()
            || !api_versions.is_empty()
            || [release, namespace, kube_version].iter().any(|key| key.is_some());
        if !render.unwrap_or(implied) {
            return Ok(None);
        }
        let name = scope
            .fill(release)?
            .unwrap_or_else(|| name.unwrap_or("release-name").to_ascii_lowercase().replace('_', "-"));
        let mut release = Release::new(
            Tree::Remote(Source::listed(String::new())).at(""),
            &name,
            scope.fill(namespace)?.as_deref(),
        );
        for item in values {
            release
                .values
                .push(read_values(scope, &item.value).map_err(|error| error.at(scope.source.at(item.line)))?);
        }
        release.kube_version = scope.fill(kube_version)?;
        release.api_versions = scope.each(api_versions, |text| scope.text(text))?;
        Ok(Some(Self { release, origin: scope.source.at(entry.line) }))
    }

    /// The release to render, for the listed chart that has this label.
    pub fn of_label(&self, label: String) -> Release {
        Release { chart: Tree::Remote(Source::listed(label)).at(""), ..self.release.clone() }
    }
}

/// Reads one item of `values:`, which is a path, a URL or an inline map, and fills in its variables.
fn read_values(scope: &Scope<'_>, schema::Values(node): &schema::Values) -> Result<Values> {
    match &node.value {
        Value::Text(text) => match scope.location(text.trim())? {
            Location::Path(path) => Ok(Values::local(&path)),
            Location::Url(url) => Ok(Values::File {
                location: Tree::Remote(Source::file(&url.name())?).at(""),
                optional: false,
            }),
        },
        Value::Map(_) => {
            let mut node = node.clone();
            let mut failed = None;
            node.each_text(&mut |text| match scope.vars.fill(text.text().unwrap_or_default()) {
                Ok(filled) => text.value = Value::Text(filled),
                Err(error) => failed = Some(error),
            });
            failed.map_or_else(|| Ok(Values::Text(node.to_yaml())), Err)
        }
        _ => Err(Error::invalid("each of `values:` is a file, or `key: value` lines")),
    }
}
