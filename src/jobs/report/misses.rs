//! Turns a server's misses into those of a report, and back into requests.

use super::document::{AskedFor, ReportedMiss};
use super::names;
use crate::jobs::serve::misses::describe;
use crate::jobs::serve::offline::SavedMiss;
use crate::model::reference::{host_segment, is_host, is_registry};
use crate::routes::Missed;
use crate::util::wording::timestamp;

/// A miss as it may leave the site. `None` if its name is not well formed.
pub fn reported(miss: &SavedMiss) -> Option<ReportedMiss> {
    let (asked, name, arch) = match &miss.wanted {
        Missed::Image { ns: Some(ns), .. } if !(is_host(ns) && is_registry(ns)) => return None,
        Missed::Image { .. } => (AskedFor::Image, describe(&miss.wanted), None),
        Missed::Platform { image, arch } => (AskedFor::Image, image.clone(), Some(*arch)),
        Missed::File(path) => (AskedFor::File, path.clone(), None),
        Missed::Query { path, .. } => (AskedFor::FileWithQuery, path.clone(), None),
        Missed::Path(path) => (AskedFor::Path, path.clone(), None),
    };
    let is_well_formed =
        if asked == AskedFor::Image { names::is_image(&name) } else { names::is_plain(&name) };
    let last = timestamp(miss.last).to_string();
    is_well_formed.then_some(ReportedMiss { asked, name, arch, count: miss.count, last })
}

/// The request that a reported miss stands for. `None` if its query would be needed for that.
pub fn request(miss: &ReportedMiss) -> Option<Missed> {
    match miss.asked {
        AskedFor::Image => Some(image_request(&miss.name)),
        AskedFor::File => Some(Missed::File(miss.name.clone())),
        AskedFor::FileWithQuery => None,
        AskedFor::Path => Some(Missed::Path(miss.name.clone())),
    }
}

/// The request for an image. A name without a registry stays so, since the server looks for it in all.
pub fn image_request(name: &str) -> Missed {
    let (tagged, digest) =
        name.split_once('@').map_or((name, None), |(tagged, digest)| (tagged, Some(digest)));
    let (path, tag) =
        tagged.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((tagged, "latest"));
    Missed::Image { name: host_segment(path), ns: None, selector: digest.unwrap_or(tag).to_owned() }
}
