//! stowage's own CA, and the server's *pair* (its certificate and key), in the `--state` folder.
//!
//! A renewal keeps the server's key. So it replaces one file, in one step, and no reader or crash
//! ever meets a certificate beside the wrong key.

use std::collections::BTreeSet;
use std::fs::{DirBuilder, File, Permissions};
use std::io::Write;
use std::net::IpAddr;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};
use rustls::RootCertStore;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::{ServerName, UnixTime};
use time::OffsetDateTime;

use super::certificate::read_pem;
use super::{Certificate, DAY, Pair, names, now};
use crate::util::error::{Error, IoContext, Result};
use crate::util::fs;

const DEFAULT_DAYS: u32 = 365;
pub const MAX_DAYS: u32 = 3650;
const CA_DAYS: i64 = 30 * 365;
const SECRET: u32 = 0o600;
const PUBLIC: u32 = 0o644;

/// The extra names and the lifetime that the user asks the server's certificate to have.
#[derive(Clone, Debug, Default)]
pub struct CertificateOptions {
    names: BTreeSet<String>,
    days: Option<u32>,
}

impl CertificateOptions {
    pub fn new(names: &[String], days: Option<u32>) -> Result<Self> {
        let names = names.iter().filter(|name| !name.trim().is_empty()).map(|name| names::parse(name));
        Ok(Self { names: names.collect::<Result<_>>()?, days })
    }

    /// The names that nodes may know the server by: the extra ones and this host's own, without loopback.
    pub fn public_names(&self) -> BTreeSet<String> {
        let is_loopback = |name: &str| {
            name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        };
        let all = names::of_this_host().into_iter().chain(self.names.iter().cloned());
        all.filter(|name| !is_loopback(name)).collect()
    }
}

/// stowage's own CA in a state folder, which issues and renews the server's certificate.
pub struct Authority(PathBuf);

impl Authority {
    pub fn at(state: &Path) -> Self {
        Self(state.to_owned())
    }

    pub fn ca_path(&self) -> PathBuf {
        self.0.join("ca.crt")
    }

    pub fn certificate_path(&self) -> PathBuf {
        self.0.join("tls.crt")
    }

    pub fn key_path(&self) -> PathBuf {
        self.0.join("tls.key")
    }

    fn ca_key_path(&self) -> PathBuf {
        self.0.join("ca.key")
    }

    /// A second copy of the certificate's names, so that a renewal keeps them even if the certificate is
    /// damaged.
    fn names_path(&self) -> PathBuf {
        self.0.join("tls.names")
    }

    /// Whether the certificate is due for renewal: less than a third of its lifetime is left.
    pub(super) fn is_due(certificate: &Certificate) -> bool {
        certificate.expiry() - now() < certificate.lifetime() / 3
    }

    /// The pair in the folder, checked against its CA. The caller must check its dates.
    pub fn pair(&self) -> Result<Pair> {
        self.require_ca()?;
        self.check((read_pem(&self.certificate_path())?, read_pem(&self.key_path())?))
    }

    /// Makes the CA and the certificate if they are missing, and renews a certificate that is due or does
    /// not meet the request. Returns whether anything changed.
    pub fn init(&self, options: &CertificateOptions) -> Result<bool> {
        let is_good_enough = || {
            self.pair().is_ok_and(|Pair { certificate, .. }| {
                let mut wanted = names::of_this_host().into_iter().chain(options.names.iter().cloned());
                wanted.all(|name| certificate.names.contains(&name))
                    && options.days.is_none_or(|days| i64::from(days) * DAY == certificate.lifetime())
                    && certificate.check_dates("", 0).is_ok()
                    && !Self::is_due(&certificate)
            })
        };
        // Check before taking the lock, since the folder may be read-only. Check again with the lock,
        // since another replica may have done the work meanwhile.
        if is_good_enough() {
            return Ok(false);
        }
        self.make_folder()?;
        let _lock = self.lock()?;
        if is_good_enough() {
            return Ok(false);
        }
        // A certificate with no CA beside it means that the CA was lost. A new one would not be the one that
        // nodes trust, so `issue` fails instead.
        if !self.ca_path().exists() && !self.certificate_path().exists() {
            self.make_ca()?;
        }
        self.issue(options).map(|()| true)
    }

    /// Makes the state folder if it is missing, for its owner alone.
    pub fn make_folder(&self) -> Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(&self.0).doing("create", &self.0)
    }

    pub fn renew(&self, options: &CertificateOptions) -> Result<()> {
        self.require_ca()?;
        let _lock = self.lock()?;
        self.issue(options)
    }

    fn require_ca(&self) -> Result<()> {
        let hint = match self.ca_path().try_exists().doing("read", &self.ca_path())? {
            true => return Ok(()),
            false if self.certificate_path().exists() => {
                "put ca.crt back, or use the pair as it is with `serve --tls-cert --tls-key`"
            }
            false => "make one with `stowage cert init`, or name the right folder with --state",
        };
        Err(Error::failed(format!("there is no CA in {}", self.0.display())).hint(hint))
    }

    fn lock(&self) -> Result<File> {
        let path = self.0.join(".cert.lock");
        let file = fs::open_or_create(&path)?;
        self.hand_over(&file);
        file.lock().doing("lock", &path)?;
        Ok(file)
    }

    /// Gives a file to the folder's owner. After `sudo stowage cert renew`, the service's user must still
    /// be able to read it.
    fn hand_over(&self, file: &File) {
        if let Ok(folder) = std::fs::metadata(&self.0) {
            let _ = fchown(file, Some(folder.uid()), Some(folder.gid()));
        }
    }

    fn put(&self, path: &Path, text: &str, mode: u32) -> Result<()> {
        let mut file = fs::temporary(&self.0, SECRET)?;
        self.hand_over(file.as_file());
        file.write_all(text.as_bytes()).doing("write", path)?;
        file.as_file().set_permissions(Permissions::from_mode(mode)).doing("write", path)?;
        file.as_file().sync_all().doing("write", path)?;
        file.persist(path).map_err(|failed| Error::io("write", path, &failed.error))?;
        fs::sync_dir(&self.0)
    }

    fn ca_key(&self) -> Result<KeyPair> {
        let path = self.ca_key_path();
        KeyPair::from_pem(&read_pem(&path)?).map_err(|cause| {
            Error::failed(format!("{} cannot be used: {cause}", path.display()))
                .hint("restore it from a backup; a key of your own must be PKCS #8 PEM without a passphrase")
        })
    }

    fn make_ca(&self) -> Result<()> {
        if !self.ca_key_path().exists() {
            self.put(
                &self.ca_key_path(),
                &KeyPair::generate().map_err(cannot_make)?.serialize_pem(),
                SECRET,
            )?;
        }
        // Nodes may trust several of our CAs, which OpenSSL tells apart by name.
        let name = format!("stowage CA {:08x}", rand::random::<u32>());
        let mut params = params(&name, [], now() - DAY, CA_DAYS * DAY)?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        self.put(&self.ca_path(), &params.self_signed(&self.ca_key()?).map_err(cannot_make)?.pem(), PUBLIC)
    }

    /// Signs a new certificate for the server, which keeps the old one's key and names.
    fn issue(&self, options: &CertificateOptions) -> Result<()> {
        self.require_ca()?;
        let ca = Certificate::read(&self.ca_path())?;
        let issuer = Issuer::from_ca_cert_der(&ca.der, self.ca_key()?).map_err(cannot_make)?;
        let old = Certificate::read(&self.certificate_path()).ok();

        let mut names = names::of_this_host();
        names.extend(options.names.iter().chain(old.iter().flat_map(|old| &old.names)).cloned());
        let noted = read_pem(&self.names_path()).unwrap_or_default();
        names.extend(noted.lines().filter_map(|name| names::parse(name).ok()));

        let kept = old.as_ref().map(|old| (old.lifetime() / DAY).max(1));
        let lifetime = options.days.map(i64::from).or(kept).unwrap_or(DEFAULT_DAYS.into()) * DAY;
        // Clocks behind an air gap drift, and nobody watches an automatic renewal, so it is backdated further.
        let unattended = old.is_some_and(|old| Self::is_due(&old)) && options.days.is_none();
        let start = now() - if unattended { DAY.min(lifetime / 10) } else { 5 * 60 };
        if start + lifetime > ca.expiry() {
            let last = ca.not_after.date();
            return Err(Error::failed(format!(
                "the certificate would outlive its CA, which expires on {last}"
            ))
            .hint("ask for fewer --days, or start a new state folder and give nodes its CA"));
        }
        let mut params = params("stowage", names.iter().cloned(), start, lifetime)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;

        let held = self.key_path().exists().then(|| std::fs::read(self.key_path())).transpose();
        let held = held.doing("read", &self.key_path())?;
        let held = held.and_then(|pem| KeyPair::from_pem(&String::from_utf8_lossy(&pem)).ok());
        let (key, is_new) = match held {
            Some(key) => (key, false),
            // The key works for TLS, but is in a form that cannot be used to issue a certificate.
            None if self.pair().is_ok() => {
                return Err(Error::failed(format!("{} is not PKCS #8", self.key_path().display()))
                    .hint("convert it with `openssl pkey`, or move it aside to get a new key"));
            }
            None => (KeyPair::generate().map_err(cannot_make)?, true),
        };
        let texts = (params.signed_by(&key, &issuer).map_err(cannot_make)?.pem(), key.serialize_pem());
        self.check(texts.clone()).map_err(|error| error.context("nothing was changed"))?;

        self.put(&self.names_path(), &names.into_iter().map(|name| name + "\n").collect::<String>(), PUBLIC)?;
        if is_new {
            self.put(&self.key_path(), &texts.1, SECRET)?;
        }
        self.put(&self.certificate_path(), &texts.0, PUBLIC)
    }

    /// Verifies a pair as a client that trusts our CA would, under each of its names.
    pub(super) fn check(&self, texts: (String, String)) -> Result<Pair> {
        let pair = Pair::parse(texts, &self.certificate_path(), &self.key_path())?;
        let ca = Certificate::read(&self.ca_path())?;
        let refused = |cause: &dyn std::fmt::Display| {
            Error::failed(format!(
                "the certificate does not verify under {}: {cause}",
                self.ca_path().display()
            ))
            .hint("check that ca.crt and ca.key belong together, then run `stowage cert renew`")
        };
        let mut roots = RootCertStore::empty();
        roots.add(ca.der.clone()).map_err(|cause| refused(&cause))?;
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), super::provider()?)
            .build()
            .map_err(|cause| refused(&cause))?;
        // Verify as of the certificate's last moment, so that one that has expired passes. Callers check the
        // dates themselves.
        let when = UnixTime::since_unix_epoch(std::time::Duration::from_secs(
            pair.certificate.expiry().unsigned_abs(),
        ));
        if pair.certificate.names.is_empty() {
            return Err(refused(&"it has no names"));
        }
        for name in &pair.certificate.names {
            // A wildcard is tried with a name that it covers.
            let name = ServerName::try_from(name.replace('*', "any")).map_err(|cause| refused(&cause))?;
            verifier
                .verify_server_cert(&pair.certificate.der, &[], &name, &[], when)
                .map_err(|cause| refused(&cause))?;
        }
        Ok(pair.signed_by(ca))
    }
}

fn params(
    name: &str,
    names: impl IntoIterator<Item = String>,
    start: i64,
    lifetime: i64,
) -> Result<CertificateParams> {
    let moment = |seconds| OffsetDateTime::from_unix_timestamp(seconds).map_err(cannot_make);
    let mut params = CertificateParams::new(Vec::from_iter(names)).map_err(cannot_make)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    // The default is derived from the key, which a renewal keeps.
    params.serial_number = Some(rand::random::<[u8; 16]>().to_vec().into());
    params.not_before = moment(start)?;
    params.not_after = moment(start + lifetime)?;
    Ok(params)
}

fn cannot_make(cause: impl std::fmt::Display) -> Error {
    Error::failed(format!("cannot make a certificate: {cause}"))
}
