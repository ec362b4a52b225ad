//! Which bucket is meant, and how to reach it: the store's URL, and the `AWS_*` variables.

use std::path::PathBuf;
use std::sync::{LazyLock, Weak};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::client::{HttpClient, HttpConnector};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};

use crate::crypto::tls::trust;
use crate::model::digest::Digest;
use crate::util::error::{Error, Result};
use crate::util::text::variable;

/// Where a store lies in S3: `s3://bucket/prefix`.
#[derive(Clone)]
pub struct Address {
    pub bucket: String,
    /// Empty, or ending in a slash.
    pub prefix: String,
}

/// How long a request may stall, and for how long a failed one is tried again.
#[derive(Clone, Copy)]
pub struct Patience {
    stall: Duration,
    pub retry: Duration,
}

impl Patience {
    pub const SHORT: Self = Self { stall: Duration::from_secs(10), retry: Duration::from_millis(500) };
    /// Enough for a service to restart, and for a part of an upload to cross a slow link.
    pub const LONG: Self = Self { stall: Duration::from_secs(180), retry: Duration::from_secs(60) };
}

/// A client with connections of its own.
pub struct Connection {
    pub s3: AmazonS3,
    /// The same, for a service that takes no DELETE.
    pub deleting_by_post: AmazonS3,
    /// For the requests that `object_store` does not have.
    pub http: HttpClient,
    /// For how long a request that gets no answer is tried again.
    pub retry: Duration,
}

impl Connection {
    pub fn new(settings: AmazonS3Builder, http: HttpClient, retry: Duration) -> object_store::Result<Self> {
        let settings = settings.with_http_connector(Connector(http.clone()));
        let s3 = settings.clone().with_disable_bulk_delete(true).build()?;
        Ok(Self { s3, deleting_by_post: settings.build()?, http, retry })
    }
}

#[derive(Debug)]
struct Connector(HttpClient);

impl HttpConnector for Connector {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(self.0.clone())
    }
}

/// Work that is repeated in the background, such as renewing a lease.
pub type Chore = dyn Fn() -> BoxFuture<'static, ()> + Send + Sync;

/// The network, the disk and the clock that a bucket is used with. A simulation has its own.
pub trait Machine: Send + Sync {
    fn connect(&self, address: &Address, patience: Patience) -> Result<Connection>;

    /// The folder where blobs wait until they are verified.
    fn work_folder(&self, address: &Address) -> PathBuf;

    /// The time since some earlier moment.
    fn elapsed(&self) -> Duration;

    fn sleep(&self, time: Duration) -> BoxFuture<'static, ()>;

    /// Does a chore again and again in the background, until it is dropped or the handle is aborted.
    fn repeat(&self, period: Duration, chore: Weak<Chore>) -> Option<tokio::task::JoinHandle<()>>;

    /// How many requests may be under way at once.
    fn requests_at_once(&self) -> usize;
}

/// The real thing. Its sleeps and tasks need a runtime to have been entered.
pub struct ThisMachine;

impl Machine for ThisMachine {
    fn connect(&self, address: &Address, patience: Patience) -> Result<Connection> {
        address.connect(patience)
    }

    fn work_folder(&self, address: &Address) -> PathBuf {
        address.work_folder()
    }

    fn elapsed(&self) -> Duration {
        static START: LazyLock<Instant> = LazyLock::new(Instant::now);
        START.elapsed()
    }

    fn sleep(&self, time: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(time))
    }

    fn repeat(&self, period: Duration, chore: Weak<Chore>) -> Option<tokio::task::JoinHandle<()>> {
        Some(tokio::spawn(async move {
            loop {
                tokio::time::sleep(period).await;
                let Some(chore) = chore.upgrade() else { return };
                chore().await;
            }
        }))
    }

    fn requests_at_once(&self) -> usize {
        16
    }
}

impl Address {
    /// `rest` is what follows `s3://`.
    pub fn parse(rest: &str) -> Result<Self> {
        let is_plain = |step: &str, more: &str| {
            !matches!(step, "." | "..") && step.chars().all(|c| c.is_ascii_alphanumeric() || more.contains(c))
        };
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        if bucket.is_empty() || !is_plain(bucket, "._-") {
            return Err(Error::invalid("what follows s3:// is not a bucket's name")
                .hint("write s3://BUCKET/PREFIX; the host goes in AWS_ENDPOINT_URL, and the key in AWS_ACCESS_KEY_ID"));
        }
        let steps = prefix.split('/').filter(|step| !step.is_empty());
        if !steps.clone().all(|step| is_plain(step, "._-=+@, ")) {
            return Err(Error::invalid("that prefix cannot be used")
                .hint("use ASCII letters, digits, spaces and `._-=+@,` between its slashes, and no `..`"));
        }
        Ok(Self { bucket: bucket.into(), prefix: steps.flat_map(|step| [step, "/"]).collect() })
    }

    pub fn url(&self, name: &str) -> String {
        format!("s3://{}/{}{name}", self.bucket, self.prefix).trim_end_matches('/').into()
    }

    /// A folder in the user's cache. A hash in its name keeps apart stores in buckets of the same name.
    fn work_folder(&self) -> PathBuf {
        let cache = variable("XDG_CACHE_HOME").map(PathBuf::from);
        let cache = cache.or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let whole = format!("{} {}", endpoint().unwrap_or_default().1, self.url(""));
        let name = format!("{}-{}", self.bucket, &Digest::of(whole.as_bytes()).hex()[..16]);
        cache.unwrap_or_else(std::env::temp_dir).join("stowage").join(name)
    }

    fn connect(&self, patience: Patience) -> Result<Connection> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!("cannot use {}: {cause}", self.url(""))).hint("check the AWS_* variables")
        };
        let roots = trust::read(&Vec::from_iter(variable("AWS_CA_BUNDLE").map(PathBuf::from)))?;
        let http = reqwest::Client::builder()
            .use_preconfigured_tls(trust::config(roots, None)?)
            .user_agent(concat!("stowage/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(5))
            .read_timeout(patience.stall)
            .build()
            .map_err(|cause| unusable(&cause))?;
        let backoff = BackoffConfig { max_backoff: patience.retry / 5, ..BackoffConfig::default() };
        let retry = RetryConfig { backoff, max_retries: usize::MAX, retry_timeout: patience.retry };
        let settings = self.settings()?.with_retry(retry);
        Connection::new(settings, HttpClient::new(http), patience.retry).map_err(|cause| unusable(&cause))
    }

    /// The client's settings from the `AWS_*` variables. Fails if they name no way to get a key.
    fn settings(&self) -> Result<AmazonS3Builder> {
        let mut builder = AmazonS3Builder::new();
        for name in std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            let key = name.starts_with("AWS_").then(|| name.to_ascii_lowercase().parse().ok()).flatten();
            if let Some((key, value)) = key.zip(variable(&name)) {
                builder = builder.with_config(key, value);
            }
        }
        if let Some((name, url)) = endpoint()
            && !url::Url::parse(&url).is_ok_and(|url| {
                matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.query().is_none()
            })
        {
            return Err(Error::invalid(format!("{name} is not an http:// or https:// URL of a host"))
                .hint("write it as https://s3.example.com or http://10.0.0.5:8333"));
        }
        // With none of these, the library would ask a cloud's metadata address, which a site does not have.
        let logins = [Key::ContainerCredentialsRelativeUri, Key::MetadataEndpoint];
        let pairs = [
            [Key::AccessKeyId, Key::SecretAccessKey],
            [Key::WebIdentityTokenFile, Key::RoleArn],
            [Key::ContainerCredentialsFullUri, Key::ContainerAuthorizationTokenFile],
        ];
        let is_set = |key: &Key| builder.get_config_value(key).is_some();
        if !logins.iter().any(is_set) && !pairs.iter().any(|pair| pair.iter().all(is_set)) {
            return Err(Error::invalid(format!("there is no key for {}", self.url(""))).hint(
                "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and AWS_ENDPOINT_URL for a service of your own",
            ));
        }
        Ok(builder.with_bucket_name(&self.bucket))
    }
}

/// The variable that names the service, and its value.
pub fn endpoint() -> Option<(&'static str, String)> {
    ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]
        .into_iter()
        .find_map(|name| Some((name, variable(name)?)))
}
