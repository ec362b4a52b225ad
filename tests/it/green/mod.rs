//! A green preflight means that clients get what is listed, whatever its kind.

mod checksums;
mod damage;
mod fixture;
mod folders;
mod kept_digest;
mod kinds;
mod names;
mod options;
mod sources;
mod store;
mod whole;

use std::fmt::Debug;
use std::panic::{AssertUnwindSafe, catch_unwind};

use serde_json::{Value, json};

use crate::support::*;
use fixture::*;
use kinds::{Kind::*, *};

const BOTH: [&str; 2] = ["amd64", "arm64"];
const LOCK: &str = "requirements/stowage.lock";

/// Runs every case, and then names all that failed.
#[track_caller]
fn each<T: Debug + Copy>(cases: impl IntoIterator<Item = T>, test: impl Fn(T)) {
    let fails = |case: &T| catch_unwind(AssertUnwindSafe(|| test(*case))).is_err();
    let failed: Vec<T> = cases.into_iter().filter(fails).collect();
    assert!(failed.is_empty(), "failed for {failed:?}");
}

/// Each of `first` with each of `second`.
fn pairs<A: Copy, B: Copy>(first: &[A], second: &[B]) -> Vec<(A, B)> {
    first.iter().flat_map(|a| second.iter().map(move |b| (*a, *b))).collect()
}

/// One field of each element of an array.
#[track_caller]
fn column(array: &Value, field: &str) -> Vec<String> {
    let text = |one: &Value| one.pointer(field).and_then(Value::as_str).unwrap_or_default().to_owned();
    array.as_array().unwrap().iter().map(text).collect()
}

/// There is an element, and each has `value` in that field.
#[track_caller]
fn assert_all(array: &Value, field: &str, value: &str) {
    let found = column(array, field);
    assert!(!found.is_empty() && found.iter().all(|one| one == value), "{field} is not {value}: {array:#}");
}

fn hex(digest: &str) -> &str {
    &digest["sha256:".len()..]
}

/// What cosign would put beside the image with this digest, and its tag.
fn signature(signed: &str) -> (Image, String) {
    let config = r#"{"architecture":"","os":"","rootfs":{"type":"layers","diff_ids":[]}}"#;
    let payload = json!({"critical": {"image": {"docker-manifest-digest": signed}}}).to_string();
    let layer = ("application/vnd.dev.cosign.simplesigning.v1+json", payload.as_bytes());
    (
        artifact(("application/vnd.oci.image.config.v1+json", config), layer),
        format!("sha256-{}.sig", hex(signed)),
    )
}
