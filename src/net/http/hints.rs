//! Explains why a connection or a sign-in failed, and what the user can do.

use super::guard::{NotPublic, not_public};
use super::proxy::{Proxy, through};
use crate::model::reference::canonical_registry;
use crate::net::failure::{Cause, Fault, innermost};

pub const TIMEOUT_HINT: &str = "if it is only slow, raise --timeout; else add a mirror or an alternate";
pub const CERTIFICATE_HINT: &str = "give it a client certificate that it knows: --client-cert and --client-key, `client_cert:` on a repository, \
    or certs.d, which alone holds after a redirect; -vv shows which was sent";

/// The hint for a 401 or 403. `login` names the place that the refused login came from.
pub fn sign_in_hint(host: &str, login: Option<&str>, of_registry: bool) -> String {
    let host = canonical_registry(host);
    match login {
        Some(place) => format!(
            "{host} did not take the login from {place}: renew it there, or check the name and that this account may use it"
        ),
        None if of_registry => format!(
            "check the name; if it is private, sign in with `docker login {host}`, `podman login` or `helm registry login`"
        ),
        None => format!(
            "if it is private, add `machine {host} login USER password SECRET` to {}, or use `helm repo add --username` or --client-cert",
            std::env::var("NETRC").ok().filter(|file| !file.is_empty()).unwrap_or("~/.netrc".into())
        ),
    }
}

/// Finds a TLS error anywhere in a chain of causes.
pub fn tls_error<'a>(error: &'a (dyn std::error::Error + 'static)) -> Option<&'a rustls::Error> {
    // An I/O error's `source` skips the error that it wraps.
    let inner = error.downcast_ref::<std::io::Error>().and_then(std::io::Error::get_ref);
    error.downcast_ref().or_else(|| tls_error(inner.map(|inner| inner as _).or_else(|| error.source())?))
}

/// Turns the error of a request that got no answer into a fault with a hint.
pub fn explain(cause: &reqwest::Error, host: &str, proxy: Option<&Proxy>) -> Fault {
    use rustls::AlertDescription as Alert;
    let mut causes = std::iter::successors(Some(cause as &dyn std::error::Error), |cause| cause.source());
    if causes.any(|cause| cause.is::<NotPublic>()) {
        return not_public(host);
    }
    let said = innermost(cause);
    let way = through(proxy);
    let failed = |cause| Fault::said(cause, format!("cannot connect to {host}{way}: {said}"));
    match (tls_error(cause), proxy) {
        (Some(rustls::Error::InvalidCertificate(_)), _) => failed(Cause::Untrusted)
            .hint("if a private CA signed its certificate, pass that CA with --ca-file"),
        (
            Some(rustls::Error::AlertReceived(
                Alert::CertificateRequired
                | Alert::BadCertificate
                | Alert::UnknownCA
                | Alert::CertificateUnknown
                | Alert::CertificateExpired
                | Alert::CertificateRevoked,
            )),
            _,
        ) => {
            Fault::said(Cause::Untrusted, format!("{host} wants a client certificate that it knows: {said}"))
                .hint(CERTIFICATE_HINT)
        }
        (Some(rustls::Error::InvalidMessage(_)), _) if cause.is_connect() => failed(Cause::Unusable)
            .hint(format!("it does not seem to speak TLS; for such a registry, pass --plain-http {host}")),
        _ if !cause.is_connect() => {
            Fault::said(Cause::Broken, format!("the connection to {host}{way} broke: {said}"))
        }
        // hyper does not export the type of a tunnel's errors.
        (None, Some(proxy)) if said.ends_with("proxy authorization required") => {
            failed(Cause::Status(407)).hint(proxy.password_hint())
        }
        // With a proxy, the only connection that we make is to the proxy, so the failure is there or beyond
        // it.
        (None, Some(proxy)) => failed(Cause::Proxy).hint(format!(
            "check the address and any password in {}, and that the proxy lets {host} through; NO_PROXY names the hosts to reach directly",
            proxy.variable
        )),
        _ if cause.is_timeout() => {
            Fault::said(Cause::Stalled, format!("cannot connect to {host} in time")).hint(TIMEOUT_HINT)
        }
        _ => failed(Cause::Unreachable).hint(
            "check the name, set HTTPS_PROXY if this network needs one, or add a mirror or an alternate",
        ),
    }
}
