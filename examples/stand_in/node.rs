//! Pulls an image as a node would, with the `oci-client` crate and none of stowage's code.

use oci_client::client::{Client, ClientConfig, ClientProtocol};
use oci_client::manifest::{IMAGE_LAYER_GZIP_MEDIA_TYPE, ImageIndexEntry};
use oci_client::secrets::RegistryAuth;

#[tokio::main(flavor = "current_thread")]
pub async fn pull(reference: &str, arch: &str) -> Result<(), Box<dyn std::error::Error>> {
    #[allow(deprecated, reason = "it is the product's provider")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let wanted = arch.to_owned();
    let choose = move |children: &[ImageIndexEntry]| {
        let fits = |child: &&ImageIndexEntry| {
            child.platform.as_ref().is_some_and(|p| p.architecture.to_string() == wanted)
        };
        children.iter().find(fits).map(|child| child.digest.clone())
    };
    let client = Client::new(ClientConfig {
        protocol: ClientProtocol::Http,
        platform_resolver: Some(Box::new(choose)),
        ..ClientConfig::default()
    });
    let image =
        client.pull(&reference.parse()?, &RegistryAuth::Anonymous, vec![IMAGE_LAYER_GZIP_MEDIA_TYPE]).await?;
    let config: serde_json::Value = serde_json::from_slice(&image.config.data)?;
    println!(
        "pulled {reference}: {}, {}",
        config["architecture"].as_str().unwrap_or("?"),
        image.digest.unwrap_or_default()
    );
    Ok(())
}
