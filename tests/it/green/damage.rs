//! Damage to one artifact stays with that artifact.

use super::*;

#[derive(Clone, Copy, Debug)]
enum Harm {
    ManifestLost,
    ConfigLost,
    ConfigGarbled,
    PayloadLost,
}

/// Harms the artifact that has this digest, or this digest as its layer.
fn harm(site: &Site, sum: &str, how: Harm) {
    let read = |sum: &str| serde_json::from_slice::<Value>(&std::fs::read(site.blob(sum)).unwrap()).unwrap();
    let index: Value = serde_json::from_str(&site.read("store/index.json")).unwrap();
    let is_it = |top: &String| top == sum || read(top)["layers"][0]["digest"] == sum;
    let mut top = column(&index["manifests"], "/digest").into_iter().find(is_it).unwrap();
    if let Some(child) = read(&top)["manifests"][0]["digest"].as_str() {
        top = child.to_owned();
    }
    let manifest = read(&top);
    let path = site.blob(match how {
        Harm::ManifestLost => &top,
        Harm::ConfigLost | Harm::ConfigGarbled => manifest["config"]["digest"].as_str().unwrap(),
        Harm::PayloadLost => manifest["layers"][0]["digest"].as_str().unwrap(),
    });
    let size = path.metadata().unwrap().len() as usize;
    std::fs::remove_file(&path).unwrap();
    if let Harm::ConfigGarbled = how {
        std::fs::write(path, vec![0xff; size]).unwrap();
    }
}

/// All files share one empty config, which says nothing of any of them.
fn cases() -> Vec<(Kind, Harm)> {
    let own = pairs(&KINDS, &[Harm::ManifestLost, Harm::PayloadLost]);
    [own, pairs(&[Container, Chart, Deb], &[Harm::ConfigLost, Harm::ConfigGarbled])].concat()
}

#[test]
fn a_damaged_artifact_that_is_not_listed_takes_no_other_down() {
    each(cases(), |(kind, how)| {
        let kept = kind.named("kept");
        let dropped = kind.named("dropped");
        let (site, [sum, damaged]) = Site::holding([kept, dropped]);
        site.want(&[kept]).run("download").ok();
        harm(&site, &damaged, how);
        assert_eq!(site.served(kept), Some(sum));
        site.both_green("");
    });
}

#[test]
fn a_damaged_artifact_that_is_listed_fails_preflight_alone() {
    each(cases(), |(kind, how)| {
        let (site, [_, damaged]) = Site::holding([kind.named("sound"), kind.named("harmed")]);
        harm(&site, &damaged, how);
        let missing = site.red("--store store");
        assert_all(&missing, "/kind", kind.word());
        assert!(column(&missing, "/ref").iter().all(|name| name.contains("harmed")), "{missing:#}");
    });
}

#[test]
fn a_server_that_cannot_give_a_listed_artifact_fails_preflight() {
    let lost_records = pairs(&[Container, Chart, Deb], &[Harm::ConfigLost]);
    each([pairs(&KINDS, &[Harm::PayloadLost]), lost_records].concat(), |(kind, how)| {
        let (site, [_, damaged]) = Site::holding([kind.named("sound"), kind.named("harmed")]);
        harm(&site, &damaged, how);
        let server = site.serve("");
        assert_all(&site.red(&format!("--registry {}", server.url)), "/kind", kind.word());
    });
}
