//! The functions `normalize` and `slugify`, which Argo CD adds to the Go templates of an `ApplicationSet`.
//!
//! stowage fills in those templates to learn what the set deploys, so these must give the same text as Argo
//! CD's.

use serde_json::Value as Json;

use crate::discover::gitops::go_template::Function;
use crate::util::error::{Error, Result};

const MAX_NAME: usize = 253;
const USUAL_SLUG: usize = 50;

pub const FUNCTIONS: &[(&str, Function)] = &[("normalize", normalize), ("slugify", slugify)];

/// Makes a DNS name of any text.
pub fn normalized(text: &str) -> String {
    let valid =
        |character: char| if matches!(character, 'a'..='z' | '0'..='9' | '.') { character } else { '-' };
    let name = String::from_iter(text.to_lowercase().chars().map(valid).take(MAX_NAME));
    name.trim_matches(['-', '.']).to_owned()
}

fn normalize(arguments: &[Json]) -> Result<Json> {
    match arguments {
        [Json::String(text)] => Ok(normalized(text).into()),
        _ => Err(Error::failed("it takes one string")),
    }
}

/// `slugify [LENGTH [WHOLE_WORDS]] TEXT` joins the words of a text with dashes, and cuts it to a length.
fn slugify(arguments: &[Json]) -> Result<Json> {
    let wrong = || Error::failed("it takes a string, after an optional length and an optional boolean");
    let [options @ .., Json::String(text)] = arguments else { return Err(wrong()) };
    let length = options.first().map_or(Some(USUAL_SLUG), |length| Some(length.as_f64()? as usize));
    let length = length.ok_or_else(wrong)?;
    let keeps_words_whole = options.get(1).map_or(Some(true), Json::as_bool).ok_or_else(wrong)?;
    let name = normalized(text);
    let mut slug = Vec::from_iter(name.split(['-', '.']).filter(|word| !word.is_empty())).join("-");
    if length > 0 && slug.len() > length {
        let last_dash = slug[..=length].rfind('-').filter(|_| keeps_words_whole);
        slug.truncate(last_dash.unwrap_or(length));
    }
    Ok(slug.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_are_cut_as_argo_cd_cuts_them() {
        assert_eq!(normalized("_Team/Web.v2_"), "team-web.v2");
        for (arguments, slug) in [
            (vec![json!("Feat/a__b.c")], "feat-a-b-c"),
            (vec![json!(9), json!("release/candidate")], "release"),
            (vec![json!(9), json!(false), json!("release/candidate")], "release-c"),
            (vec![json!(3), json!("release")], "rel"),
        ] {
            assert_eq!(slugify(&arguments).unwrap(), slug);
        }
        assert!(slugify(&[json!(3)]).is_err());
    }
}
