//! `~/.netrc`, as curl and pip read it.

use super::{Credential, Login, home, load, variable};
use crate::model::url::HttpUrl;
use crate::util::error::Origin;
use crate::util::progress::Reporter;

pub struct Netrc {
    name: String,
    file: ::netrc::Netrc,
}

impl Netrc {
    pub fn read(reporter: &dyn Reporter) -> Option<Self> {
        load(&variable("NETRC").or_else(|| home(".netrc"))?, reporter, |text, name| {
            let file = literal(text).parse::<::netrc::Netrc>().map_err(|cause| {
                // Its message may quote a password, and is the only place that has the line.
                let line = cause
                    .to_string()
                    .trim_end_matches(')')
                    .rsplit(' ')
                    .next()
                    .and_then(|line| line.parse().ok());
                Origin::new(name, line.unwrap_or(0)).invalid("this is not in netrc's format").hint(
                    "write `machine HOST login USER password SECRET`, with quotes around what has a space",
                )
            })?;
            Ok(Self { name: name.into(), file })
        })
    }

    /// `default` is left out: it would give a password to every host that a list names.
    pub fn login(&self, url: &HttpUrl) -> Option<Login> {
        let find = |host: &str| {
            self.file.hosts.iter().find(|(name, _)| *name != "default" && name.eq_ignore_ascii_case(host))
        };
        let (_, entry) = find(&url.authority()).or_else(|| find(url.expose().host_str()?))?;
        Some(Login {
            credential: Credential::Password(entry.login.clone(), entry.password.clone()),
            place: self.name.clone(),
        })
    }
}

/// The parser takes a backslash for an escape everywhere. To curl it is one only between quotes, so `CORP\ann` stays.
fn literal(text: &str) -> String {
    let mut out = String::new();
    let mut quoted = false;
    let mut last = ' ';
    for c in text.replace("\r\n", "\n").chars() {
        match c {
            '"' if last != '\\' && (quoted || last.is_whitespace()) => quoted = !quoted,
            '\n' => quoted = false,
            '\\' if !quoted => out.push(c),
            _ => {}
        }
        last = if last == '\\' && quoted { '.' } else { c };
        out.push(c);
    }
    out
}
