//! Entry points for `cargo fuzz`; `cargo test` only compiles them. Each gives its bytes to every
//! parser of one family. Any result is fine; a panic, a hang or unbounded memory is a finding.

mod patches;

use std::collections::HashSet;
use std::sync::LazyLock;

use crate::check::programs;
use crate::crypto::{pgp, sigstore};
use crate::discover::gitops::{Follower, Reach, Root, Roots};
use crate::discover::scan;
use crate::jobs::bundle;
use crate::jobs::serve::fuzz::Server;
use crate::kinds::chart::helm;
use crate::kinds::file::inspect;
use crate::kinds::package::{Ask, Catalogue, Format, deb, rpm};
use crate::lists;
use crate::model::digest::{Checksum, Digest};
use crate::model::platform::{Arch, Platform};
use crate::model::versions;
use crate::plan::list::Lists;
use crate::plan::want::Selection;
use crate::store::names::Names;
use crate::store::{Index, Writer};
use crate::util::progress::Silent;
use crate::util::text;

pub use patches::patches;

/// Lists in every format, and locks.
pub fn lists(bytes: &[u8]) {
    let Ok(text) = text::decode(bytes, "list") else { return };
    let _ = crate::lock::document::Lock::parse(&text, "lock");
    let mut lists = Lists::default();
    if lists::formats::read(&text, "list.yml", None, &mut lists).is_ok() {
        let _ = lists.plan(&Selection::default());
        let _ = lists::edit::convert(&lists);
    }
}

/// Kubernetes manifests, templates, Compose files and charts.
pub fn manifests(bytes: &[u8]) {
    let options = scan::Options { comments: true, ..scan::Options::default() };
    let Ok(mut scanner) = crate::discover::gitops::scanner(&options) else { return };
    let _ = scanner.stream("input.yaml", bytes);
    scanner.found().remarks();
    follow(Root::Text { name: "input.yaml".into(), bytes: bytes.to_vec().into() }, options);
}

/// Scans a root and follows it, with no program and no source.
fn follow(root: Root, options: scan::Options) {
    let roots = Roots::new(vec![root], options);
    if roots.scan().is_ok_and(|scan| scan.deploys)
        && let Ok(mut follower) = Follower::new(roots, Reach::Files)
        && follower.advance(Default::default()).is_ok()
    {
        follower.finish();
    }
}

/// Files that are read from their folders or edited in place: lists for `add`, rules, charts and kustomizations.
pub fn folders(bytes: &[u8]) {
    let Ok(folder) = tempfile::tempdir() else { return };
    let put = |name: &str, bytes: &[u8]| {
        let path = folder.path().join(name);
        let _ = std::fs::create_dir_all(crate::util::fs::parent(&path))
            .and_then(|()| std::fs::write(&path, bytes));
        path
    };
    let list = put("list.yml", bytes);
    let additions = ["fuzz/app:1", "https://files.example/a"].map(lists::edit::addition::Addition::plain);
    if lists::edit::add(&list, None, &additions).is_err() {
        assert!(std::fs::read(&list).is_ok_and(|after| after == bytes), "a refused edit changed the list");
    }
    let pod =
        put("app/pod.yaml", b"{kind: Pod, apiVersion: v1, spec: {containers: [{name: a, image: 'app:1'}]}}");
    let rules = scan::Options { rules: vec![put("rules.yml", bytes)], ..scan::Options::default() };
    follow(Root::Path(pod), rules);
    put("chart/Chart.yaml", b"{name: chart, version: 1.0.0, appVersion: '2'}");
    put("chart/values.yaml", bytes);
    put("chart/templates/pod.yaml", bytes);
    follow(Root::Path(folder.path().join("chart")), scan::Options::default());
    // A kustomization may name any path, and the fuzzer is to stay in its folder.
    let leaves = |pair: &[u8]| pair == b".." || (pair[1] == b'/' && !pair[0].is_ascii_alphanumeric());
    if !bytes.windows(2).any(leaves) && !bytes.contains(&b'\\') {
        put("app/kustomization.yaml", bytes);
        follow(Root::Path(folder.path().join("app")), scan::Options::default());
    }
}

/// Requests to `serve`, on a store with every kind of artifact; and password files.
pub fn requests(bytes: &[u8]) {
    static SITE: LazyLock<(tempfile::TempDir, tokio::runtime::Runtime, [Server; 2])> = LazyLock::new(|| {
        let folder = tempfile::tempdir().expect("a folder");
        let released =
            flate2::read::GzDecoder::new(&include_bytes!("../tests/it/released/format-1.tar.gz")[..]);
        tar::Archive::new(released).unpack(folder.path()).expect("a store");
        let store = folder.path().join("store");
        let users = folder.path().join("users");
        std::fs::write(&users, format!("a:{}", bcrypt::hash("b", 4).expect("a hash"))).expect("a file");
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().expect("a runtime");
        let open = |users| runtime.block_on(async { Server::open(&store, users) }).expect("a server");
        let servers = [open(None), open(Some(&users))];
        (folder, runtime, servers)
    });
    let (folder, runtime, servers) = &*SITE;
    let text = String::from_utf8_lossy(bytes);
    for server in servers {
        let status = runtime.block_on(server.ask(&text));
        assert_ne!(
            status,
            Some(http::StatusCode::INTERNAL_SERVER_ERROR),
            "a request was taken for the server's fault"
        );
    }
    let users = folder.path().join("other-users");
    if text.contains(":$") && std::fs::write(&users, bytes).is_ok() {
        let _ = Server::read_users(&users);
    }
}

/// What registries, Helm repositories and file servers send, and names of every sort.
pub fn upstream(bytes: &[u8]) {
    let _ = crate::model::manifest::Manifest::parse(bytes.to_vec())
        .map(|index| index.child_for(Arch::Arm64).cloned());
    let _ = Platform::of_config(bytes).map(|platform| platform.to_string());
    let _ = Index::parse(bytes).map(|index| (Names::new(&index.artifacts), index.to_bytes()));
    let _ = (helm::read_index(bytes), helm::Metadata::of_config(bytes));
    let text = String::from_utf8_lossy(bytes);
    let _ = (crate::net::http::parse_challenge(&text, true), inspect::listed_checksum(&text, "tool"));
    let _ = (
        text.parse::<crate::model::reference::Reference>(),
        text.parse::<Checksum>(),
        text::parse_size(&text),
    );
    let _ =
        text.parse::<crate::model::url::HttpUrl>().map(|link| (link.child(&text).name(), link.join(&text)));
    let (first, second) = text.split_once('\n').unwrap_or_default();
    let _ = versions::Range::parse(first).map(|range| range.matches(second));
    let _ = crate::plan::mirrors::Mirrors::default().add(first, second);
    let _ = (
        crate::needs::patterns::Patterns::new(&[first.into()]),
        first.parse::<crate::jobs::push::PushTarget>(),
    );
    let _ = crate::crypto::cosign::PublicKey::from_pem(&text);
    static KEY: LazyLock<crate::crypto::cosign::PublicKey> = LazyLock::new(|| {
        let pem = rcgen::KeyPair::generate().expect("a key").public_key_pem();
        crate::crypto::cosign::PublicKey::from_pem(&pem).expect("its public half")
    });
    assert!(
        !KEY.signed_bundle(bytes, &Digest::ZERO)
            && !KEY.signed_payload(second.as_bytes(), first, &Digest::ZERO)
    );
}

/// Keyless signatures in both forms, trusted roots, and patterns of identities.
pub fn signatures(bytes: &[u8]) {
    let _ = sigstore::TrustedRoot::parse(bytes);
    let text = String::from_utf8_lossy(bytes);
    let (first, second) = text.split_once('\n').unwrap_or_default();
    let _ = sigstore::Pattern::regexp(first).map(|pattern| pattern.matches(second));

    let root = sigstore::TrustedRoot::public();
    let anything = sigstore::Pattern::regexp(".*").expect("a pattern");
    let anyone = sigstore::Identity { issuer: anything.clone(), identity: anything };
    let annotations = serde_json::from_str(first).unwrap_or_default();
    assert!(sigstore::verify_bundle(&root, &anyone, bytes, &Digest::ZERO).is_err());
    assert!(
        sigstore::verify_payload(&root, &anyone, second.as_bytes(), &annotations, &Digest::ZERO).is_err()
    );
}

/// deb and rpm metadata, packages, versions, patterns and signatures, and the resolver on what they give.
pub fn packages(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes).into_owned();
    let (first, second) = text.split_once('\n').unwrap_or_default();
    for format in [Format::Deb, Format::Rpm] {
        assert_eq!(format.compare(first, second), format.compare(second, first).reverse());
        let listed = format.records(bytes, Arch::Arm64).unwrap_or_default();
        let names = listed.iter().take(4).map(|record| record.name.as_str()).chain(text.lines().last());
        let asks = Vec::from_iter(names.map(|name| Ask { text: name.into(), build: None, no_deps: false }));
        let mut catalogue = Catalogue::new(format, Arch::Arm64);
        catalogue.records.clone_from(&listed);
        catalogue.resolve(&asks, true, &[]);
        for record in listed.into_iter().chain(format.describe(bytes, Digest::ZERO, 0)) {
            let _ = (format.relations(&record, Arch::Arm64), format.file_name(&record));
        }
    }
    let _ = (deb::release::Release::parse(&text), deb::control::relocate(&text, "pool/a", &Digest::ZERO, 0));
    let _ = (rpm::repomd::parse(&text), rpm::modules::parse(&text), rpm::rich::parse(&text).to_string());
    let _ = (
        rpm::primary::owners(bytes, &HashSet::from(["/bin/sh".into()])),
        rpm::primary::relocate(&text, "a", &Digest::ZERO),
    );
    let _ = (pgp::clear_text(bytes), pgp::Keyring::parse(bytes), pgp::Signatures::detached(bytes));
}

/// Bundles, `docker save` archives, layers and charts.
pub fn archives(bytes: &[u8]) {
    let Ok(folder) = tempfile::tempdir() else { return };
    let input = folder.path().join("input.tar");
    let root = folder.path().join("store");
    let (Ok(()), Ok(writer)) =
        (std::fs::write(&input, bytes), Writer::open(&crate::store::Store::at(&root), &Silent))
    else {
        return;
    };
    let _ = (bundle::peek::peek(&input, true), helm::Metadata::of_archive(bytes));
    let options =
        bundle::importer::Options { keys: Vec::new(), name: Some("fuzz/app".into()), allow_older: false };
    if bundle::import::import(&writer, &[input], &options, &Silent).is_ok() {
        assert!(
            writer.index().is_ok_and(|index| writer.holds(index.roots())),
            "an import left the store with a hole"
        );
    }
    let Ok((digest, size)) = writer.put(bytes, None) else { return };
    let config = writer.stage(crate::model::manifest::OCI_CONFIG, r#"{"config": {"Entrypoint": ["app"]}}"#);
    let layer =
        crate::model::manifest::Descriptor::new("application/vnd.oci.image.layer.v1.tar", digest, size);
    if let Ok(image) = crate::model::manifest::Manifest::artifact(None, config, vec![layer]) {
        let _ = programs::image(&writer, &writer.stage_manifest(&image).digest, Arch::Arm64, &[]);
        let config = br#"{"config": {"Entrypoint": ["/app"]}}"#;
        if let Some(search) = programs::entrypoint::Search::new(&image, config, Arch::Arm64, []) {
            let _ = search.verdict(&writer, &Default::default());
        }
    }
    let _ = programs::archive(&writer, &digest, Arch::Arm64);
}
