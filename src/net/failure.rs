//! Failover between sources: why one did not deliver, and why none did.

use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::model::digest::Checksum;
use crate::util::error::Error;

/// Why a source did not deliver. Retries and failover are decided by this, and never by a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// No connection could be made.
    Unreachable,
    /// The source sent nothing, or almost nothing, for a whole timeout.
    Stalled,
    /// The connection broke, or a signed URL had expired.
    Broken,
    /// The proxy cannot be reached, or cannot reach the host.
    Proxy,
    /// We refused the source's certificate, or it refused ours.
    Untrusted,
    /// The source answered with this HTTP status.
    Status(u16),
    /// The answer cannot be used, such as a manifest that does not parse.
    Unusable,
    /// The answer is larger than the limit for such answers.
    TooLarge,
    /// The bytes are not those that were asked for. Holds their checksum, if they were read to the end.
    WrongBytes(Option<Checksum>),
    /// A repository has to be created before anything is pushed to it.
    NoRepository,
    /// The source has no build for the architecture.
    LacksArch,
    /// The source's build for the architecture is in fact for another.
    WrongArch,
    /// A client of `record` named a host that the guard does not allow.
    Forbidden,
    /// The fault is on this machine, so no other source would do better.
    Local,
}

impl Cause {
    /// What happened, in a few words. Returns `None` if the source simply does not have the artifact.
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

/// Why one source did not deliver. A [`Failure`] collects the faults of all sources.
#[derive(Clone, Debug)]
pub struct Fault {
    pub cause: Cause,
    pub error: Box<Error>,
    /// The URL whose host failed. After a redirect, this is not the URL that was asked for.
    pub at: Option<Box<crate::model::url::HttpUrl>>,
    /// Asking again in this run would not help.
    pub lasting: bool,
    pub retry_after: Option<Duration>,
}

impl Fault {
    pub fn new(cause: Cause, error: Error) -> Self {
        Self { cause, error: Box::new(error), at: None, lasting: false, retry_after: None }
    }

    /// A fault with this message.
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

    /// Sets the hint if the artifact [is absent](Self::is_absent). After a 401 or 403, the hint on signing
    /// in stays in front.
    #[must_use]
    pub fn hint_if_absent(self, hint: &str) -> Self {
        match (self.cause, self.error.hint.clone()) {
            (Cause::Status(401 | 403), Some(sign_in)) => self.hint(format!("{sign_in}. Else: {hint}")),
            _ if self.is_absent() => self.hint(hint),
            _ => self,
        }
    }

    /// Records the URL whose host failed.
    pub fn blame(self, url: &crate::model::url::HttpUrl) -> Self {
        Self { at: Some(Box::new(url.clone())), ..self }
    }

    /// Whether the server says that it does not have the artifact, or will not give it to us. Registries
    /// and object storage use any of these statuses for something that is missing.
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

/// One source that was tried, and why it did not deliver.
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

/// Why no source delivered: the fault of each source that was tried, in order.
#[derive(Clone, Debug, Default)]
pub struct Failure {
    /// A fault that explains the whole failure, such as a full disk. It replaces the usual headline.
    summary: Option<Box<Fault>>,
    pub attempts: Vec<Attempt>,
}

impl Failure {
    pub fn of(source: impl fmt::Display, fault: Fault) -> Self {
        Self { summary: None, attempts: vec![Attempt { source: source.to_string(), fault }] }
    }

    /// The one failover loop. It asks each source in turn, and records in `self` why each did not deliver.
    ///
    /// Returns `None` if no source delivered. A failure that [is final](Self::is_final) ends the loop and
    /// is returned.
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

    /// Whether the failure has a summary, as a fault of this machine has. No other source is tried then.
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

    /// Fails if any source failed in a way that may be temporary. It is then too early to say that no
    /// source has the pinned bytes.
    pub fn settled(&self) -> Result<(), Self> {
        let is_temporary = |cause| match cause {
            Cause::Status(status) => is_retryable(status),
            _ => matches!(cause, Cause::Broken | Cause::Stalled),
        };
        if !self.causes().any(is_temporary) {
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
                .hint("with --mirrors-only, everything needs a mirror; a URL with a token needs one for its host, not `*`"),
            None => {
                let mut what = Vec::from_iter(self.causes().filter_map(Cause::headline));
                what.sort_unstable();
                what.dedup();
                Error::failed(if what.is_empty() { "no source has it".into() } else { what.join("; ") })
            }
        };
        // The best hint is one about architectures, then one about a real error, and last one from a source
        // that merely lacks the artifact.
        let mut faults: Vec<&Fault> = self.attempts.iter().map(|attempt| &attempt.fault).collect();
        faults.sort_by_key(|fault| {
            (!matches!(fault.cause, Cause::LacksArch | Cause::WrongArch), fault.cause.headline().is_none())
        });
        error.hint = error.hint.or_else(|| faults.iter().find_map(|fault| fault.error.hint.clone()));
        error
    }
}

/// Returns the result of the first source that delivers; see [`Failure::try_each`].
pub async fn first<S, T>(
    sources: impl IntoIterator<Item = S>,
    attempt: impl AsyncFnMut(S) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let mut failure = Failure::default();
    failure.try_each(sources, attempt).await?.ok_or(failure)
}

/// Like [`first`], for sources that print as their names. Also returns the position of the source that
/// delivered.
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

/// The message of the last error in a chain of causes. It says what happened, and holds no URL.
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
