//! Failover between sources: why one did not deliver, and why none did.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::model::digest::Checksum;
use crate::util::error::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// No connection could be made.
    Unreachable,
    /// It sent nothing, or next to nothing.
    Stalled,
    /// The connection broke, or a signed URL had expired.
    Broken,
    /// The proxy cannot be reached, or cannot reach the host.
    Proxy,
    /// Its certificate was not accepted, or ours.
    Untrusted,
    Status(u16),
    /// It answered with something that cannot be used.
    Unusable,
    /// Its answer is larger than the limit for such answers.
    TooLarge,
    /// It sent other bytes than were asked for; with their checksum, if they were read to the end.
    WrongBytes(Option<Checksum>),
    /// A repository has to be created before anything is pushed to it.
    NoRepository,
    /// It has nothing for the architecture.
    LacksArch,
    /// What it gives for the architecture is built for another.
    WrongArch,
    /// It is a place that our own clients may not send us to.
    Forbidden,
    /// The fault is on this machine, so no other source would do better.
    Local,
}

impl Cause {
    /// What happened, in a few words. `None`: the source only lacks it.
    fn headline(self) -> Option<&'static str> {
        Some(match self {
            Self::Status(400 | 404 | 410) | Self::LacksArch | Self::NoRepository => return None,
            Self::Status(401 | 403) => "sign-in refused",
            Self::Status(407) => "proxy sign-in refused",
            Self::Status(429) => "rate limit reached",
            Self::Status(408 | 504) | Self::Stalled => "timed out",
            Self::Status(500..) => "server error",
            Self::Status(_) => "request refused",
            Self::Unreachable => "host unreachable",
            Self::Proxy => "proxy unreachable or refusing",
            Self::Broken => "connection broken",
            Self::Untrusted => "certificate refused",
            Self::Unusable | Self::TooLarge => "unusable answer",
            Self::WrongBytes(_) => "wrong bytes",
            Self::WrongArch => "built for another architecture",
            Self::Forbidden => "not allowed",
            Self::Local => "failed on this machine",
        })
    }
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub cause: Cause,
    pub error: Box<Error>,
    /// The URL whose host is to blame: after a redirect, not the one that was asked for.
    pub at: Option<Box<crate::model::url::HttpUrl>>,
    /// Asking again in this run would not help.
    pub lasting: bool,
    pub retry_after: Option<Duration>,
}

impl Fault {
    pub fn new(cause: Cause, error: Error) -> Self {
        Self { cause, error: Box::new(error), at: None, lasting: false, retry_after: None }
    }

    pub fn said(cause: Cause, message: impl Into<String>) -> Self {
        Self::new(cause, Error::failed(message))
    }

    pub fn unusable(error: Error) -> Self {
        Self::new(Cause::Unusable, error)
    }

    pub fn local(error: Error) -> Self {
        Self::new(Cause::Local, error)
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.error.hint = Some(hint.into());
        self
    }

    /// The way out for what [is absent](Self::is_absent). After a 401 or 403, the way to sign in comes first.
    #[must_use]
    pub fn hint_if_absent(self, hint: &str) -> Self {
        match (self.cause, self.error.hint.clone()) {
            (Cause::Status(401 | 403), Some(sign_in)) => self.hint(format!("{sign_in}. Else: {hint}")),
            _ if self.is_absent() => self.hint(hint),
            _ => self,
        }
    }

    pub fn blame(self, url: &crate::model::url::HttpUrl) -> Self {
        Self { at: Some(Box::new(url.clone())), ..self }
    }

    /// The server says that it does not have this, or not for us. Registries and object storage
    /// say so with any of these.
    pub fn is_absent(&self) -> bool {
        matches!(self.cause, Cause::Status(400 | 401 | 403 | 404 | 410))
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.error.fmt(f)
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        *fault.error
    }
}

/// One source that was tried.
#[derive(Clone, Debug)]
pub struct Attempt {
    pub source: String,
    pub fault: Fault,
}

impl Serialize for Attempt {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({"source": self.source, "error": self.fault.to_string()}).serialize(serializer)
    }
}

/// Each source that was tried, in order.
#[derive(Clone, Debug, Default)]
pub struct Failure {
    /// What sums it up, where there is more to say than that no source delivered.
    summary: Option<Box<Fault>>,
    pub attempts: Vec<Attempt>,
}

impl Failure {
    pub fn of(source: impl fmt::Display, fault: Fault) -> Self {
        Self { summary: None, attempts: vec![Attempt { source: source.to_string(), fault }] }
    }

    /// The one failover loop. It asks each source in turn, and notes here why each did not deliver.
    /// `None`: none did. A failure that [is final](Self::is_final) ends the loop and is returned.
    pub async fn try_each<S, T>(
        &mut self,
        sources: impl IntoIterator<Item = S>,
        mut attempt: impl AsyncFnMut(S) -> Result<T, Self>,
    ) -> Result<Option<T>, Self> {
        for source in sources {
            match attempt(source).await {
                Ok(found) => return Ok(Some(found)),
                Err(failure) if failure.is_final() => return Err(failure),
                Err(failure) => self.attempts.extend(failure.attempts),
            }
        }
        Ok(None)
    }

    /// Whether it is summed up already, as a fault of this machine is: no other source would do better.
    pub fn is_final(&self) -> bool {
        self.summary.is_some()
    }

    #[must_use]
    pub fn summed_up(self, summary: Fault) -> Self {
        Self { summary: Some(Box::new(summary)), ..self }
    }

    pub fn causes(&self) -> impl Iterator<Item = Cause> {
        self.summary
            .iter()
            .map(|fault| fault.cause)
            .chain(self.attempts.iter().map(|attempt| attempt.fault.cause))
    }

    /// Fails if a source may have had only a bad moment, so that it is too early to say that
    /// none has the bytes.
    pub fn settled(&self) -> Result<(), Self> {
        let passing = |cause| match cause {
            Cause::Status(status) => is_retryable(status),
            _ => matches!(cause, Cause::Broken | Cause::Stalled),
        };
        if !self.causes().any(passing) {
            return Ok(());
        }
        let summary = Fault::said(
            Cause::Broken,
            "no mismatch is accepted while a source that may have the pinned bytes is failing",
        )
        .hint("run again later, or take that source out of the list");
        Err(self.clone().summed_up(summary))
    }

    /// The first line and the most useful hint.
    pub fn headline(&self) -> Error {
        let mut error = match &self.summary {
            Some(summary) => (*summary.error).clone(),
            None if self.attempts.is_empty() => Error::failed("there is no source to try")
                .hint("with --mirrors-only, everything needs a mirror"),
            None => {
                let mut what = Vec::from_iter(self.causes().filter_map(Cause::headline));
                what.sort_unstable();
                what.dedup();
                Error::failed(if what.is_empty() { "no source has it".into() } else { what.join("; ") })
            }
        };
        let mut faults: Vec<&Fault> = self.attempts.iter().map(|attempt| &attempt.fault).collect();
        faults.sort_by_key(|fault| {
            (!matches!(fault.cause, Cause::LacksArch | Cause::WrongArch), fault.cause.headline().is_none())
        });
        error.hint = error.hint.or_else(|| faults.iter().find_map(|fault| fault.error.hint.clone()));
        error
    }
}

/// What the first source that delivers gives; see [`Failure::try_each`].
pub async fn first<S, T>(
    sources: impl IntoIterator<Item = S>,
    attempt: impl AsyncFnMut(S) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let mut failure = Failure::default();
    failure.try_each(sources, attempt).await?.ok_or(failure)
}

/// [`first`], for sources that print as their names.
pub async fn first_of<S: fmt::Display, T>(
    sources: &[S],
    mut attempt: impl AsyncFnMut(&S) -> Result<T, Fault>,
) -> Result<(usize, T), Failure> {
    let named = async |(at, source)| match attempt(source).await {
        Ok(found) => Ok((at, found)),
        Err(fault) => Err(Failure::of(source, fault)),
    };
    first(sources.iter().enumerate(), named).await
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self { summary: Some(Box::new(fault)), attempts: Vec::new() }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Fault::local(error).into()
    }
}

/// The headline, and a line for each source.
impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        let mut error = failure.headline();
        for attempt in &failure.attempts {
            error.message.push_str(&format!("\n  tried {}: {}", attempt.source, attempt.fault));
        }
        error
    }
}

/// The last in a chain of causes, which is the one that says what happened, and has no URL in it.
pub fn innermost(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source())
        .last()
        .map(ToString::to_string)
        .unwrap_or_default()
}

/// Whether a status says that the same request may work later.
pub fn is_retryable(status: u16) -> bool {
    matches!(status, 408 | 429 | 500 | 502..=504 | 520..=529)
}
