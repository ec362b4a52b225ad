//! What an entry under `git:` in a user's list asks for.
//!
//! An entry names a repository and some of its refs. Here it becomes one *want* for each ref and
//! architecture, with variables filled in. Wants are what `download` fetches and `preflight` checks.

use super::own::Checkout;
use super::refs::HEAD;
use super::schema;
use crate::lock::update::Update;
use crate::model::url::HttpUrl;
use crate::plan::forms::Entry;
use crate::plan::own;
use crate::plan::scope::{Place, Scope, Wanted};
use crate::plan::want::{Owners, Want, agree, extend_new, merge};
use crate::util::error::{Error, Result};
use crate::util::yaml::At;

/// Stands before a glob in [`GitRef::asked`]. It tells a list's `1.*` from a deployer's, which is a range.
const GLOB_MARK: &str = "glob:";

/// Puts [`GLOB_MARK`] before a listed ref that has a `*`, unless an operator makes it a range, as in `>=1.*`.
fn mark_glob(listed: &str) -> String {
    let is_glob = listed.contains('*') && !listed.contains([' ', '<', '>', '=', '~', '^', '|', ':']);
    if is_glob { format!("{GLOB_MARK}{listed}") } else { listed.to_owned() }
}

/// One listed ref of one repository, with its variables filled in.
#[derive(Clone, Debug, PartialEq)]
pub struct GitRef {
    pub url: HttpUrl,
    /// A branch, a tag, a commit, a range, a glob or `HEAD`.
    pub asked: String,
    /// Other URLs of the repository, to try in order.
    pub alternates: Vec<HttpUrl>,
    /// Set if an entry for the repository has a `path:`, which is then its only source.
    pub checkout: Option<Checkout>,
    pub left_out: LeftOut,
    /// Whether only a deployer's resource asks for it. Such a client always names its ref.
    pub is_derived: bool,
}

/// What an entry leaves out on purpose, of all that a checkout fetches besides the repository itself.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LeftOut {
    pub submodules: bool,
    pub lfs: bool,
}

impl LeftOut {
    pub const ALL: Self = Self { submodules: true, lfs: true };
}

impl GitRef {
    /// Checks a URL and a ref as a list gives them.
    pub fn new(url: &str, asked: &str) -> Result<Self> {
        let url: HttpUrl = url.parse().map_err(|error: Error| {
            error.hint("give the repository's https:// URL; a password or token goes in ~/.netrc")
        })?;
        if url.expose().query().is_some() {
            return Err(Error::invalid("a Git URL has no query").hint("name its refs under `refs:`"));
        }
        if asked.is_empty() || asked.contains(char::is_control) {
            return Err(Error::invalid("a ref is one line of text, such as `main` or `v1.2.0`"));
        }
        Ok(Self {
            url,
            asked: asked.to_owned(),
            alternates: Vec::new(),
            checkout: None,
            left_out: LeftOut::default(),
            is_derived: false,
        })
    }

    /// The repository's name, which is the same with and without `.git`.
    pub fn repo(&self) -> String {
        super::record::bare(&self.url.to_string()).to_owned()
    }

    /// What `--update` may call its repository.
    pub fn names(&self) -> [String; 3] {
        [self.repo(), self.url.to_string(), super::record::bare(&self.url.basename()).to_owned()]
    }

    /// The glob that it asks for, if it stands for several refs.
    pub fn glob(&self) -> Option<&str> {
        self.asked.strip_prefix(GLOB_MARK)
    }

    /// The key of its glob in the lock.
    pub fn glob_key(&self) -> Option<String> {
        self.glob().map(|glob| format!("{} {glob}", self.repo()))
    }

    /// Its key in the lock. The space keeps one repository's refs together when they are sorted.
    pub fn label(&self) -> String {
        format!("{} {}", self.repo(), self.asked)
    }
}

impl Wanted for GitRef {
    type Written = Vec<Entry<schema::Git>>;

    const DEPENDS_ON_WHOLE_LISTS: bool = false;

    fn add(written: &Self::Written, place: &Place<'_>, wants: &mut Vec<Want<Self>>) -> Result<()> {
        let scope = &place.scope;
        for entry in written {
            let default = [At::new(entry.line(), HEAD.to_owned())];
            for asked in if entry.refs.is_empty() { &default[..] } else { &entry.refs } {
                place.add(wants, entry.line(), &entry.arch, || {
                    Ok(Self {
                        alternates: scope.each(&entry.alternates, |text| scope.parse(text))?,
                        checkout: read_checkout(scope, entry)?,
                        left_out: LeftOut {
                            submodules: entry.submodules == Some(false),
                            lfs: entry.lfs == Some(false),
                        },
                        ..Self::new(&scope.text(&entry.url)?, &mark_glob(&scope.text(asked)?))?
                    })
                })?;
            }
        }
        Ok(())
    }

    fn merge(wants: &mut Vec<Want<Self>>) -> Result<()> {
        share_checkouts(wants)?;
        merge(wants, Self::label, |kept, other| {
            extend_new(&mut kept.alternates, other.alternates);
            kept.left_out.submodules &= other.left_out.submodules;
            kept.is_derived &= other.is_derived;
            kept.left_out.lfs &= other.left_out.lfs;
            Ok(())
        })
    }

    /// A repository is served only under its own URL, so no two entries compete for a name.
    fn claim_names(_: &[Want<Self>], _: &mut Owners) {}

    fn give_way(_: &mut Vec<Want<Self>>, _: &Owners) -> Result<()> {
        Ok(())
    }
}

/// Reads an entry's `path:`, if it has one.
fn read_checkout(scope: &Scope<'_>, entry: &schema::Git) -> Result<Option<Checkout>> {
    let Some(path) = &entry.path else { return Ok(None) };
    own::refuse_keys(&[("alternates", !entry.alternates.is_empty())])?;
    if entry.url.is_empty() {
        return Err(
            Error::invalid("this checkout has no `url:`").hint("give the URL under which clients know it")
        );
    }
    Ok(Some(Checkout::at(own::path(scope, path)?)))
}

/// Gives all refs of a repository the checkout that any of them has. Two checkouts of one URL are an error.
fn share_checkouts(wants: &mut [Want<GitRef>]) -> Result<()> {
    let mut checkouts = std::collections::HashMap::new();
    for want in wants.iter().filter(|want| want.checkout.is_some()) {
        let agreed = agree("`path:`", checkouts.remove(&want.repo()), want.checkout.clone());
        let agreed = agreed.map_err(|error| error.context(want.repo()).at(want.origin.clone()))?;
        checkouts.extend(agreed.map(|checkout| (want.repo(), checkout)));
    }
    if !checkouts.is_empty() {
        for want in wants {
            want.item.checkout = checkouts.get(&want.repo()).cloned();
        }
    }
    Ok(())
}

impl Want<GitRef> {
    /// Whether `--update` moves its pin on.
    pub fn is_moved_by(&self, update: &Update) -> bool {
        update.covers("git", &self.components, &self.names().each_ref().map(String::as_str))
    }
}
