//! A read-only client for a Kubernetes API server.
//!
//! `kube` reads the kubeconfig, runs its exec plugin and signs each request in. This file adds the time and size
//! limits, the retries, and messages that hold no secret. It can send nothing but `GET`.

use std::error::Error as StandardError;
use std::sync::mpsc;
use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use kube::client::{AuthError, Body};
use kube::config::{Config, KubeConfigOptions, Kubeconfig, KubeconfigError};

use crate::util::error::{Error, Result};
use crate::util::runtime::Runner;
use crate::util::text::variable;
use crate::util::wording::{duration, excerpt, size};

const CONNECT_LIMIT: Duration = Duration::from_secs(10);
/// An API server gives up on a request after a minute, and its own message says more than ours.
const REQUEST_LIMIT: Duration = Duration::from_secs(70);
/// An exec plugin may wait for a person to sign in.
const SIGN_IN_LIMIT: Duration = Duration::from_secs(5 * 60);
const MAX_REPLY: usize = 256 << 20;
/// The waits before a request is sent again.
const RETRY_WAITS: [Duration; 3] =
    [Duration::from_millis(100), Duration::from_millis(500), Duration::from_secs(2)];
const KUBECONFIG_HINT: &str = "set KUBECONFIG to the cluster's kubeconfig, or give the output of `kubectl get -o json` to `cluster sync --from`";

/// One cluster's API server. Its calls block, so it must not be used on a thread that runs async tasks.
pub struct ApiServer {
    client: kube::Client,
    runtime: Runner,
    /// The host and port, for messages.
    address: String,
    /// The kubeconfig's context. `None` inside a pod.
    pub context: Option<String>,
}

/// An API server's answer, whatever its status.
pub struct ApiReply {
    pub status: StatusCode,
    pub body: Bytes,
}

impl ApiReply {
    /// The status, with the reason that the server gives for a refusal.
    pub fn refusal(&self) -> String {
        let body: serde_json::Value = serde_json::from_slice(&self.body).unwrap_or_default();
        match body["message"].as_str() {
            Some(message) => format!("{}: {}", self.status, excerpt(message, 300)),
            None => self.status.to_string(),
        }
    }
}

impl ApiServer {
    /// Finds the server as `kubectl` does: in the kubeconfig, and with none in the pod's environment.
    pub fn find(context: Option<&str>) -> Result<Self> {
        match read_kubeconfig() {
            Ok(kubeconfig) => Self::of_kubeconfig(kubeconfig, context),
            Err(cause) if context.is_none() && is_in_pod() && is_absent(&cause) => {
                let config = Config::incluster().map_err(|cause| {
                    Error::failed(format!("cannot use this pod's service account: {cause}"))
                        .hint("set `automountServiceAccountToken: true` for the pod")
                })?;
                Self::new(config, None)
            }
            Err(cause) => Err(kubeconfig_error(&cause)),
        }
    }

    /// The server of a context, by default the current one.
    pub fn of_kubeconfig(kubeconfig: Kubeconfig, context: Option<&str>) -> Result<Self> {
        let known = || kubeconfig.contexts.iter().map(|context| context.name.as_str());
        let current = kubeconfig.current_context.as_deref().filter(|name| !name.is_empty());
        let Some(name) = context.or(current).map(str::to_owned) else {
            return Err(Error::invalid("the kubeconfig has no current context")
                .hint("name a context, or choose one with `kubectl config use-context`"));
        };
        if !known().any(|other| other == name) {
            return Err(Error::unknown("context", &name, known()));
        }
        let options = KubeConfigOptions { context: Some(name.clone()), ..KubeConfigOptions::default() };
        let config = futures_executor::block_on(Config::from_custom_kubeconfig(kubeconfig, &options));
        Self::new(config.map_err(|cause| kubeconfig_error(&cause))?, Some(name))
    }

    fn new(mut config: Config, context: Option<String>) -> Result<Self> {
        config.connect_timeout = Some(CONNECT_LIMIT);
        // Its own retries go on for minutes.
        config.default_retry = false;
        let authority = config.cluster_url.authority().map_or("", |authority| authority.as_str());
        let address = authority.rsplit('@').next().unwrap_or_default().to_owned();
        let runtime = Runner::on_this_thread()?;
        let client = sign_in(config, &runtime, SIGN_IN_LIMIT).map_err(|why| {
            Error::failed(format!("cannot sign in to the API server at {address}: {why}"))
                .hint("check that `kubectl get nodes` works with the same kubeconfig")
        })?;
        Ok(Self { client, runtime, address, context })
    }

    /// Asks for a path, and again if the connection fails or the server is busy. An error means that no answer came.
    pub fn get(&self, path: &str) -> Result<ApiReply> {
        let mut waits = RETRY_WAITS.into_iter();
        loop {
            let limited = async { tokio::time::timeout(REQUEST_LIMIT, self.exchange(path)).await };
            let Ok(outcome) = self.runtime.block_on(limited) else {
                return Err(self.unanswered(&format!("no answer came in {}", duration(REQUEST_LIMIT))));
            };
            let may_pass = match &outcome {
                Ok(reply) => reply.status.is_server_error() || reply.status == StatusCode::TOO_MANY_REQUESTS,
                Err(cause) => !cause.is::<LengthLimitError>(),
            };
            match waits.next() {
                Some(wait) if may_pass => std::thread::sleep(wait),
                _ => return outcome.map_err(|cause| self.unanswered(&describe(&*cause))),
            }
        }
    }

    async fn exchange(&self, path: &str) -> Result<ApiReply, Box<dyn StandardError + Send + Sync>> {
        let request = http::Request::get(path).header("accept", "application/json").body(Body::empty())?;
        let response = self.client.send(request).await?;
        let status = response.status();
        let body = Limited::new(response.into_body(), MAX_REPLY).collect().await?.to_bytes();
        Ok(ApiReply { status, body })
    }

    fn unanswered(&self, why: &str) -> Error {
        Error::failed(format!("cannot read from the API server at {}: {why}", self.address))
            .hint("check that `kubectl get nodes` works with the same kubeconfig")
    }
}

/// Makes the client, or says why not. `kube` runs an exec plugin with no time limit and no way to stop it, so that
/// is done on a thread that can be left behind.
fn sign_in(config: Config, runtime: &Runner, limit: Duration) -> Result<kube::Client, String> {
    let (sender, receiver) = mpsc::channel();
    let handle = runtime.block_on(async { tokio::runtime::Handle::current() });
    let work = move || {
        let _entered = handle.enter();
        let _ = sender.send(kube::Client::try_from(config).map_err(|cause| describe(&cause)));
    };
    std::thread::Builder::new().spawn(work).map_err(|cause| cause.to_string())?;
    let outcome = receiver.recv_timeout(limit);
    outcome.map_err(|_| format!("the exec plugin gave no credential in {}", duration(limit)))?
}

/// Like `kubectl`, this passes over the files in `KUBECONFIG` that do not exist, as long as one does.
fn read_kubeconfig() -> Result<Kubeconfig, KubeconfigError> {
    let named = std::env::var_os("KUBECONFIG").unwrap_or_default();
    let paths =
        Vec::from_iter(std::env::split_paths(&named).filter(|path| path.try_exists().unwrap_or(true)));
    if paths.is_empty() {
        return Kubeconfig::read();
    }
    paths.iter().try_fold(Kubeconfig::default(), |merged, path| merged.merge(Kubeconfig::read_from(path)?))
}

fn is_in_pod() -> bool {
    variable("KUBERNETES_SERVICE_HOST").is_some()
}

/// Whether there is no kubeconfig. One that is named or broken must not lead to the reading of another cluster.
fn is_absent(cause: &KubeconfigError) -> bool {
    let is_missing = match cause {
        KubeconfigError::ReadConfig(cause, _) => cause.kind() == std::io::ErrorKind::NotFound,
        other => matches!(other, KubeconfigError::FindPath),
    };
    is_missing && variable("KUBECONFIG").is_none()
}

fn kubeconfig_error(cause: &KubeconfigError) -> Error {
    match cause {
        // The parser's message quotes the file, which holds keys and tokens.
        KubeconfigError::Parse(_) => Error::invalid("the kubeconfig is not valid")
            .hint("`kubectl config view` says what is wrong with it"),
        other => Error::invalid(format!("cannot use the kubeconfig: {other}")).hint(KUBECONFIG_HINT),
    }
}

/// The first cause of an error. What an exec plugin has printed is left out, since it may be a token, and so
/// is a proxy's URL, since it may have a password.
fn describe(error: &(dyn StandardError + 'static)) -> String {
    if let Some(kube::Error::ProxyProtocolUnsupported { .. } | kube::Error::ProxyProtocolDisabled { .. }) =
        error.downcast_ref::<kube::Error>()
    {
        return "the proxy's URL must start with http:// or https://".to_owned();
    }
    match error.downcast_ref::<AuthError>() {
        Some(AuthError::AuthExecRun { cmd, out }) => {
            format!("the exec plugin `{cmd}` ended with {}", out.status)
        }
        Some(AuthError::AuthExecParse(_)) => "the exec plugin printed no valid credential".to_owned(),
        Some(other) => other.to_string(),
        None if error.is::<LengthLimitError>() => {
            format!("an answer is larger than the limit of {}", size(MAX_REPLY as u64))
        }
        None => error.source().map_or_else(|| error.to_string(), describe),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failure_of(config: Config, limit: Duration) -> String {
        #[allow(deprecated, reason = "it is the provider that the command line installs")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let runtime = Runner::on_this_thread().unwrap();
        sign_in(config, &runtime, limit).err().unwrap()
    }

    fn loopback() -> Config {
        Config::new("http://127.0.0.1:1".parse().unwrap())
    }

    #[test]
    fn an_exec_plugin_that_hangs_is_given_up() {
        let plugin = serde_json::json!({"command": "sleep", "args": ["3"], "interactiveMode": "Never"});
        let mut config = loopback();
        config.auth_info.exec = Some(serde_json::from_value(plugin).unwrap());
        assert!(failure_of(config, Duration::from_millis(100)).contains("gave no credential in 0.1 s"));
    }

    #[test]
    fn a_proxys_password_is_not_shown() {
        for scheme in ["socks5", "ftp"] {
            let mut config = loopback();
            config.proxy_url = Some(format!("{scheme}://me:hunter2@127.0.0.1:1").parse().unwrap());
            assert_eq!(
                failure_of(config, SIGN_IN_LIMIT),
                "the proxy's URL must start with http:// or https://"
            );
        }
    }
}
