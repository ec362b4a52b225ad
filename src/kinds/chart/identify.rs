//! Tells a chart from an image, for a reference that is written `oci://`.

use super::helm;
use crate::model::reference::Reference;
use crate::net::http::Client;
use crate::net::registry::Repository;
use crate::util::progress::Reporter;

/// Those of `items` that are charts. `oci://` is Helm's spelling, so such an item counts as a chart unless
/// its registry shows that it is something else.
pub async fn charts_among(client: &Client, items: &[String], reporter: &dyn Reporter) -> Vec<String> {
    let mut charts = Vec::new();
    for item in items.iter().filter(|item| item.trim().starts_with("oci://")) {
        let manifest = match item.trim().parse::<Reference>() {
            Ok(name) => async { Repository::of(client, &name).await?.manifest(&name.selector()).await }.await,
            // It has a variable in it, or is refused later.
            Err(_) => {
                charts.push(item.clone());
                continue;
            }
        };
        let is_chart = manifest.map(|manifest| {
            manifest.config.as_ref().is_some_and(|config| config.media_type == helm::CONFIG_TYPE)
        });
        let is_chart = is_chart.unwrap_or_else(|fault| {
            reporter.note(&format!("{item} is taken for a chart, since its registry does not say: {fault}"));
            true
        });
        charts.extend(is_chart.then(|| item.clone()));
    }
    charts
}
