//! Fills in Zarf's templates, such as `###ZARF_PKG_TMPL_NAME###`, with the values from a `zarf-config` file.

use std::collections::HashMap;
use std::path::Path;

use crate::compat::files::first_document;
use crate::compat::reader::child;
use crate::plan::list::MAX_SIZE;
use crate::util::error::Result;
use crate::util::wording::excerpt;

/// A filled-in name or URL is never near this long.
const MAX_LENGTH: usize = 16 << 10;

/// The values of the templates, by their names in upper case.
pub struct Templates(HashMap<String, String>);

impl Templates {
    /// Reads `package.create.set` from the config file in the folder of `package`, if there is one.
    pub fn beside(package: &Path) -> Result<Self> {
        let mut values = HashMap::new();
        for extension in ["yml", "yaml", "json", "toml"] {
            let path = package.with_file_name(format!("zarf-config.{extension}"));
            if !path.is_file() {
                continue;
            } else if extension == "toml" {
                values.extend(toml_values(&crate::util::text::read(&path, MAX_SIZE)?));
            } else {
                let document = first_document(&path)?;
                let set = ["package", "create", "set"].into_iter().fold(&document, child).entries().iter();
                values.extend(
                    set.filter_map(|(name, value)| Some((name.to_uppercase(), value.text()?.into()))),
                );
            }
        }
        Ok(Self(values))
    }

    /// Fills in the templates in `text`. The error is the name of a template that has no value.
    pub fn fill(&self, mut text: &str, component: &str) -> Result<String, String> {
        let mut filled = String::new();
        while let Some((before, rest)) = text.split_once("###ZARF_") {
            let (name, after) = rest.split_once("###").unwrap_or((rest, ""));
            let short = name.strip_prefix("PKG_TMPL_").or(name.strip_prefix("PKG_VAR_")).unwrap_or(name);
            let value = match name {
                // This becomes stowage's own variable, which is filled in for each architecture later.
                "PKG_ARCH" => Some("${arch}"),
                "COMPONENT_NAME" => Some(component),
                _ => self.0.get(short).map(String::as_str),
            };
            let value = value.filter(|value| filled.len() + value.len() < MAX_LENGTH);
            filled.extend([before, value.ok_or_else(|| excerpt(short, 80))?]);
            text = after;
        }
        Ok(filled + text)
    }
}

/// The one-line values of the table `[package.create.set]`. Any other form stays without a value,
/// and what uses it is left out.
fn toml_values(text: &str) -> impl Iterator<Item = (String, String)> {
    let table =
        text.lines().map(str::trim).skip_while(|line| !line.starts_with("[package.create.set]")).skip(1);
    table.take_while(|line| !line.starts_with('[')).filter(|line| !line.starts_with('#')).filter_map(|line| {
        let (name, value) = line.split_once('=')?;
        let value = value.trim();
        let value = match value.chars().next()? {
            // Multi-line strings and escapes are not read.
            _ if value.starts_with("'''") || value.starts_with("\"\"\"") || value.contains('\\') => {
                return None;
            }
            quote @ ('\'' | '"') => value.split(quote).nth(1)?,
            _ => value.split('#').next()?.trim(),
        };
        Some((name.trim().trim_matches(['"', '\'']).to_uppercase(), value.to_owned()))
    })
}
