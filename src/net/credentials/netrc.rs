//! `~/.netrc`, as curl and pip read it.

use super::{Credential, Login, home, load, variable};
use crate::model::url::HttpUrl;
use crate::util::error::Origin;
use crate::util::progress::Reporter;

/// The logins in `$NETRC` or `~/.netrc`.
pub struct Netrc {
    name: String,
    file: ::netrc::Netrc,
}

impl Netrc {
    pub fn read(reporter: &dyn Reporter) -> Option<Self> {
        load(&variable("NETRC").or_else(|| home(".netrc"))?, reporter, |text, name| {
            let file = escape_backslashes(text).parse::<::netrc::Netrc>().map_err(|cause| {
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

    /// The login for a URL's host. The `default` entry is ignored, since it would give a password to every
    /// host that a list names.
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

/// Doubles each backslash outside quotes, so that `CORP\ann` survives. The parser takes a backslash for an
/// escape everywhere, but curl does so only between quotes.
fn escape_backslashes(text: &str) -> String {
    let mut out = String::new();
    let mut quoted = false;
    let mut last = ' ';
    for character in text.replace("\r\n", "\n").chars() {
        match character {
            '"' if last != '\\' && (quoted || last.is_whitespace()) => quoted = !quoted,
            '\n' => quoted = false,
            '\\' if !quoted => out.push(character),
            _ => {}
        }
        // Between quotes, a character after a backslash is escaped, and cannot itself escape the next. The
        // `.` stands for any ordinary character.
        last = if last == '\\' && quoted { '.' } else { character };
        out.push(character);
    }
    out
}
