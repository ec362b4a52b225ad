//! A registry that lacks the referrers API, and one whose API is out of order.

use super::*;

/// An upstream with an image and its signature under the fallback tag, a sandbox that lists the image, the
/// path of its referrers, and the signature.
fn signed() -> (Upstream, Sandbox, String, Image) {
    let image = Image::single("arm64", "app");
    let (upstream, sandbox, _) = listing(&image);
    let signature =
        Sigstore::new().publish(&upstream, "app", &image, SignatureForm::Bundle, Keyless::default());
    (upstream, sandbox, format!("/v2/app/referrers/{}", image.digest()), signature)
}

fn redirect(status: u16, url: &str) -> Reply {
    Reply::new(status, "").with("location", url)
}

const DOWNLOAD: &str = "download --arch arm64 --referrers --retries 0";

#[test]
fn a_redirect_to_a_web_page_leads_to_the_fallback_tag() {
    let page = "/-/v2/packages/container/package/app%2Freferrers%2Fsha256";
    let with_digest = format!("{page}%3A{}", &digest("any")[7..]);
    for (status, path) in [(303, page), (302, page), (303, &with_digest)] {
        let (upstream, sandbox, referrers, signature) = signed();
        let web = Upstream::start();
        web.handle(|_| Reply::new(429, "slow down").with("retry-after", "3600"));
        upstream.answer(&referrers, redirect(status, &web.url(path)));
        sandbox.run(DOWNLOAD).ok().never_says("giving up");
        assert_stored(&sandbox, &signature.digest());
        assert!(web.requests("/").is_empty());
    }
}

#[test]
fn a_redirect_to_another_registry_or_to_storage_is_followed_and_may_fail() {
    let in_storage = format!("/lists/{}", &digest("any")[7..]);
    for (status, path) in [(303, "/v2/eu/app/referrers/x"), (303, "/list?signed=1"), (307, &in_storage)] {
        let (upstream, sandbox, referrers, signature) = signed();
        upstream.remove("/manifests/sha256-");
        let other = Upstream::start();
        upstream.answer(&referrers, redirect(status, &other.url(path)));
        let list = Image::index(vec![signature.clone()]).raw();
        other.handle(move |_| Reply::new(200, list.clone()));
        other.spoil("/", |_, _| Reply::new(503, "down"));
        sandbox.run(DOWNLOAD).exits(1).says("503");

        other.mend();
        sandbox.run(DOWNLOAD).ok();
        assert_stored(&sandbox, &signature.digest());
    }
}

#[test]
fn an_outage_of_the_api_is_not_taken_for_an_empty_list() {
    let first_page = Reply::new(200, r#"{"schemaVersion": 2, "manifests": []}"#)
        .with("link", "</v2/app/lost>; rel=\"next\"");
    for (reply, cause) in [(Reply::new(503, "down"), "503"), (first_page, "page 2")] {
        let (upstream, sandbox, referrers, _) = signed();
        upstream.answer(&referrers, reply);
        sandbox.run(DOWNLOAD).exits(1).says(cause);
    }
}
