//! A *survey* is one run of asking sources what is newer. It remembers their answers, so that each is asked once.

use std::any::Any;
use std::sync::Arc;

use super::newer::{Doubt, Moved};
use super::step::Step;
use super::upgradable::Upgradable;
use crate::fetch::job::Job;
use crate::net::failure::{Cause, Failure, Fault};
use crate::net::registry::Finder;
use crate::plan::Plan;
use crate::util::error::Error;
use crate::util::sync::Memo;

/// What all lookups of one run share.
pub struct Survey<'a> {
    /// A job that writes nothing. It has the client, the mirrors and the lock.
    pub job: &'a Job,
    pub finder: Finder<'a>,
    /// The plan of the whole lists. A pin is judged for all that shares it, whatever the flags choose.
    pub whole_plan: &'a Plan,
    /// The largest step that is asked about.
    pub limit: Step,
    wanted: &'a dyn Fn(&Upgradable) -> bool,
    answers: Memo<String, Result<Arc<dyn Any + Send + Sync>, Fault>>,
}

impl<'a> Survey<'a> {
    pub fn new(
        job: &'a Job,
        whole_plan: &'a Plan,
        limit: Step,
        wanted: &'a dyn Fn(&Upgradable) -> bool,
    ) -> Self {
        Self { job, finder: job.finder(false), whole_plan, limit, wanted, answers: Memo::default() }
    }

    /// Whether the run is about this upgradable.
    pub fn is_wanted(&self, upgradable: &Upgradable) -> bool {
        (self.wanted)(upgradable)
    }

    /// Runs `ask`, unless the same `question` has been asked for the same type of answer.
    pub async fn once<T: Any + Send + Sync>(
        &self,
        question: &str,
        ask: impl Future<Output = Result<T, Fault>>,
    ) -> Result<Arc<T>, Fault> {
        let key = format!("{} {question}", std::any::type_name::<T>());
        let ask = async { Ok(Arc::new(ask.await?) as Arc<dyn Any + Send + Sync>) };
        let answer = self.answers.once(key, Box::pin(ask)).await?;
        answer.downcast().map_err(|_| Fault::local(Error::failed("two questions have the same name")))
    }
}

/// The versions that some sources list.
#[derive(Default)]
pub struct Offered {
    pub versions: Vec<String>,
    /// Set if there may be more.
    pub doubt: Option<Doubt>,
}

impl Offered {
    /// Asks for the versions under each of an entry's names, until one has any. Each name comes as its mirrors,
    /// followed by itself.
    ///
    /// A mirror may list only what it has cached, so all are asked, and only the last one's answer is whole.
    pub async fn ask<S: std::fmt::Display>(
        names: impl IntoIterator<Item = Vec<S>>,
        list: impl AsyncFn(&S) -> Result<Vec<String>, Fault>,
    ) -> Self {
        let mut versions = Vec::new();
        let mut failure = Failure::default();
        let mut is_whole = true;
        for sources in names {
            let mut has_failed = false;
            for source in &sources {
                match list(source).await {
                    Ok(listed) => {
                        has_failed = false;
                        versions.extend(listed);
                    }
                    Err(fault) => {
                        has_failed |= !is_missing(fault.cause);
                        failure.attempts.extend(Failure::of(source, fault).attempts);
                    }
                }
            }
            is_whole &= !has_failed;
            if !versions.is_empty() {
                break;
            }
        }
        let doubt = if is_whole && !versions.is_empty() {
            None
        } else if is_whole && !failure.attempts.is_empty() {
            Some(Doubt::lasting(Error::from(failure).context("its versions are not listed")))
        } else if is_whole {
            Some(Doubt::lasting("no source lists its versions"))
        } else {
            Some(Doubt::failure(Error::from(failure).context("its versions cannot be listed")))
        };
        Self { versions, doubt }
    }
}

/// Why an artifact of a newer version cannot be counted on.
#[derive(Clone, Debug)]
pub enum Shortfall {
    /// Every source says that it does not have the artifact of this name.
    Lacks(String),
    /// A source did not answer.
    Unknown(Error),
}

impl Shortfall {
    /// Judges why no source gave the artifact `name`.
    pub fn of(name: impl ToString, failure: Failure) -> Self {
        if !failure.attempts.is_empty() && failure.causes().all(is_missing) {
            Self::Lacks(name.to_string())
        } else {
            Self::Unknown(Error::from(failure).context(name.to_string()))
        }
    }
}

impl Moved {
    /// Judges what the sources say that `name` gives `now`. That is `None` if it is what is pinned.
    pub fn judge<T: ToString>(
        name: String,
        pinned: T,
        now: Result<Option<T>, Failure>,
    ) -> Result<Option<Self>, Error> {
        let now = match now.map_err(|failure| Shortfall::of(&name, failure)) {
            Ok(now) => now.map(|now| now.to_string()),
            Err(Shortfall::Lacks(_)) => Some("nothing".to_owned()),
            Err(Shortfall::Unknown(error)) => return Err(error.context("its pin could not be compared")),
        };
        Ok(now.map(|now| Self { name, pinned: pinned.to_string(), now }))
    }
}

/// Whether a source has said that it does not have something. A refusal does not say so.
fn is_missing(cause: Cause) -> bool {
    matches!(cause, Cause::Status(404 | 410) | Cause::LacksArch | Cause::WrongArch)
}
