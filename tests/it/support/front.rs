//! What may stand before an upstream: TLS that wants a client certificate, or a proxy.

use std::sync::{Arc, Mutex};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

/// Serves each connection to a new port with `serve`, and gives `127.0.0.1:PORT`.
fn listen<F: Future<Output = std::io::Result<()>> + Send + 'static>(
    serve: impl Fn(TcpStream) -> F + Send + 'static,
) -> String {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        runtime.block_on(async {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream));
            }
        });
    });
    address
}

/// A CA and a client's pair, as PEM, and the TLS servers that know them.
pub struct Pki {
    pub ca: String,
    pub certificate: String,
    pub key: String,
    config: Arc<rustls::ServerConfig>,
}

impl Pki {
    pub fn new() -> Self {
        drop(super::server::client());
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(rcgen::DnType::CommonName, "CA");
        let ca = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let [(server, server_key), (client, key)] = [(); 2].map(|()| {
            let key = KeyPair::generate().unwrap();
            (CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &ca).unwrap(), key)
        });
        let mut roots = rustls::RootCertStore::empty();
        roots.add(ca.der().clone()).unwrap();
        let provider = rustls::crypto::CryptoProvider::get_default().unwrap();
        let verifier =
            rustls::server::WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone())
                .build()
                .unwrap();
        let config = rustls::ServerConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier);
        let config = config
            .with_single_cert(vec![server.der().clone()], server_key.serialize_der().try_into().unwrap());
        Self {
            ca: ca.pem(),
            certificate: client.pem(),
            key: key.serialize_pem(),
            config: config.unwrap().into(),
        }
    }

    /// The `https` URL of a server that lets only this client through to `upstream`.
    pub fn guard(&self, upstream: &super::Upstream) -> String {
        let acceptor = tokio_rustls::TlsAcceptor::from(self.config.clone());
        let behind = upstream.host();
        let address = listen(move |stream| {
            let accepting = acceptor.accept(stream).into_fallible();
            let behind = behind.clone();
            async move {
                match accepting.await {
                    Ok(mut secure) => copy_bidirectional(&mut secure, &mut TcpStream::connect(behind).await?)
                        .await
                        .map(drop),
                    // Closing on unread bytes would reset the connection, and the alert would be lost.
                    Err((_, mut plain)) => {
                        plain.shutdown().await?;
                        plain.read_to_end(&mut Vec::new()).await.map(drop)
                    }
                }
            }
        });
        format!("https://{address}")
    }
}

/// A SOCKS5 proxy for `ann` with the password `p@ss`, which takes every name to `upstream`.
/// Gives its address, and the names that were asked for.
pub fn socks(upstream: &super::Upstream) -> (String, Arc<Mutex<Vec<String>>>) {
    async fn field(stream: &mut TcpStream, skip: usize) -> std::io::Result<Vec<u8>> {
        stream.read_exact(&mut vec![0; skip]).await?;
        let mut bytes = vec![0; stream.read_u8().await?.into()];
        stream.read_exact(&mut bytes).await.map(|_| bytes)
    }
    let behind = upstream.host();
    let names = Arc::new(Mutex::new(Vec::new()));
    let asked = names.clone();
    let address = listen(move |mut stream| {
        let behind = behind.clone();
        let asked = asked.clone();
        async move {
            field(&mut stream, 1).await?;
            stream.write_all(&[5, 2]).await?;
            let known =
                [field(&mut stream, 1).await?, field(&mut stream, 0).await?] == [&b"ann"[..], b"p@ss"];
            stream.write_all(&[1, u8::from(!known)]).await?;
            let name = field(&mut stream, 4).await?;
            asked.lock().unwrap().push(String::from_utf8_lossy(&name).into_owned());
            stream.read_u16().await?;
            stream.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0]).await?;
            copy_bidirectional(&mut stream, &mut TcpStream::connect(behind).await?).await.map(drop)
        }
    });
    (address, names)
}
