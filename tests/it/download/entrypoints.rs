//! The check of each image's entrypoint, which needs no flag.

use serde_json::{Value, json};

use super::listing;
use crate::scan::deployment;
use crate::support::*;

const DOWNLOAD: &str = "download --arch arm64";
const UNCHECKED: &str = "download --arch arm64 --no-deep";
const CHECK: &str = "preflight --arch arm64 --store store";

fn program(path: &str, arch: &str) -> Vec<u8> {
    gzip(&tar(&[(path, &elf(arch))]))
}

/// An image whose config says arm64.
fn starting(words: Value, layers: Vec<Vec<u8>>) -> Image {
    Image::configured("arm64", json!({"Entrypoint": words}), layers)
}

/// Overwrites a stored blob with zeros, which read as an empty tar.
fn blank(sandbox: &Sandbox, layer: &[u8]) {
    let path = sandbox.blob(&digest(layer));
    std::fs::remove_file(&path).unwrap();
    std::fs::write(path, vec![0; layer.len()]).unwrap();
}

#[test]
fn another_machines_entrypoint_is_refused_and_an_alternate_takes_its_place() {
    let (upstream, sandbox, name) = listing(&starting(json!(["/app"]), vec![program("app", "amd64")]));
    sandbox.run(DOWNLOAD).exits(1).says("its entrypoint /app is built for amd64");
    assert!(sandbox.names().is_empty());
    let honest = starting(json!(["/app"]), vec![program("app", "arm64")]);
    let alternate = upstream.push("honest:1", &honest);
    sandbox.list("images", &[&format!("{{ref: '{name}', alternates: ['{alternate}']}}")]).run(DOWNLOAD).ok();
    assert_eq!(sandbox.names()[&name], honest.digest());
    sandbox.run(CHECK).ok();
    sandbox.run("download --deep --no-deep").exits(2);
}

#[test]
fn what_no_download_has_checked_is_checked_by_preflight_on_both_sides_of_the_gap() {
    let (_upstream, sandbox, _) = listing(&starting(json!(["/app"]), vec![program("app", "amd64")]));
    sandbox.run(UNCHECKED).ok();
    sandbox.run(CHECK).exits(1).says("wrong-arch").says("/app is built for amd64");
    sandbox.run(DOWNLOAD).exits(1).says("/app is built for amd64");
    sandbox.run("export --listed --arch arm64 -o listed.tar").exits(1).says("app:1 for arm64");
    sandbox.run("export -o all.tar").ok();
    sandbox.run("import all.tar --store far").ok();
    sandbox.run("preflight --arch arm64 --store far").exits(1).says("wrong-arch");
    sandbox.run("gc --unlisted --yes");
    assert_eq!(sandbox.names().len(), 1);
}

#[test]
fn a_pass_travels_in_the_record_so_that_no_layer_is_read_again() {
    let layer = program("app", "arm64");
    let (_upstream, sandbox, _) = listing(&starting(json!(["/app"]), vec![layer.clone()]));
    sandbox.run(DOWNLOAD).ok();
    let index = sandbox.read("store/index.json");
    sandbox.run(UNCHECKED).ok();
    assert_eq!(sandbox.read("store/index.json"), index);
    sandbox.run("export --listed --arch arm64 -o bundle.tar").ok();
    std::fs::remove_dir_all(sandbox.path("store")).unwrap();
    sandbox.run("import bundle.tar").ok();
    blank(&sandbox, &layer);
    sandbox.run("preflight --imported --store store").ok();
    sandbox.run(DOWNLOAD).ok();
}

#[test]
fn a_damaged_layer_gets_no_verdict() {
    let layer = tar(&[("app", &elf("amd64"))]);
    let (_upstream, sandbox, _) = listing(&starting(json!(["/app"]), vec![layer.clone()]));
    sandbox.run(UNCHECKED).ok();
    blank(&sandbox, &layer);
    sandbox.run(CHECK).exits(1).says("corrupt");
    std::fs::write(sandbox.blob(&digest(&layer)), layer).unwrap();
    sandbox.run(CHECK).exits(1).says("wrong-arch");
}

#[test]
fn the_search_stops_at_the_answer_but_not_before() {
    let base = program("usr/local/bin/app", "amd64");
    let layers = vec![base.clone(), program("usr/bin/app", "arm64")];
    let (_upstream, sandbox, _) = listing(&starting(json!(["app"]), layers.clone()));
    sandbox.run(DOWNLOAD).exits(1).says("(/usr/local/bin/app) is built for amd64");

    let (_upstream, sandbox, _) = listing(&starting(json!(["/usr/bin/app"]), layers));
    sandbox.run(UNCHECKED).ok();
    blank(&sandbox, &base);
    sandbox.run(CHECK).ok();
}

#[test]
fn a_layer_that_one_image_has_read_in_part_is_read_on_for_another() {
    let layer = gzip(&tar(&[("first", &elf("arm64")), ("last", &elf("amd64"))]));
    let (upstream, sandbox, first) = listing(&starting(json!(["/first"]), vec![layer.clone()]));
    let last = upstream.push("last:1", &starting(json!(["/last"]), vec![layer]));
    sandbox.list("images", &[&first, &last]).run(DOWNLOAD).exits(1).says("/last is built for amd64");
    assert_eq!(Vec::from_iter(sandbox.names().into_keys()), [first]);
}

#[test]
fn each_manifest_that_a_node_may_choose_is_checked() {
    let twins = ["arm64", "amd64"].map(|code| starting(json!(["/app"]), vec![program("app", code)]));
    let (_upstream, sandbox, _) = listing(&Image::index(twins.to_vec()));
    sandbox.run(DOWNLOAD).exits(1).says("built for amd64");
    sandbox.run(UNCHECKED).ok();
    sandbox.run(CHECK).exits(1).says("wrong-arch");
}

#[test]
fn a_containers_command_is_checked_although_the_entrypoint_has_passed() {
    let layers = vec![program("tool", "amd64"), program("app", "arm64")];
    let (_upstream, sandbox, name) = listing(&starting(json!(["/app"]), layers));
    sandbox.run(DOWNLOAD).ok();
    sandbox.write("app.yaml", deployment(&name) + "          command: [/tool]\n");
    for command in [CHECK, DOWNLOAD] {
        sandbox
            .run(&format!("{command} --manifests app.yaml"))
            .exits(1)
            .says("the command /tool is built for amd64");
    }
}

#[test]
fn a_download_says_nothing_of_an_absent_entrypoint_or_a_layer_that_is_no_tar() {
    let (_upstream, sandbox, _) = listing(&starting(json!(["/mounted"]), vec![program("other", "amd64")]));
    sandbox.run(DOWNLOAD).ok().never_says("warning");
    sandbox.run(CHECK).ok().never_says("warning");

    let over_noise = |code| starting(json!(["/app"]), vec![program("app", code), noise(1, 9000)]);
    let (_upstream, sandbox, _) = listing(&over_noise("arm64"));
    sandbox.run(DOWNLOAD).ok().never_says("warning");
    sandbox.run(CHECK).ok().says("which is no tar");
    let (_upstream, sandbox, _) = listing(&over_noise("amd64"));
    sandbox.run(DOWNLOAD).exits(1).says("built for amd64");
}

#[test]
fn a_program_is_found_however_the_container_starts_it() {
    for (entrypoint, container) in [
        (json!(null), "args: [/bin/app]"),
        (json!(["tini", "--"]), "args: [app]"),
        (json!(["./app"]), "workingDir: /bin"),
        (json!(null), "command: [./app], workingDir: /bin"),
        (json!(null), "command: [sh, -c, --], args: [/bin/app]"),
        (json!(["sh", "-c", "exec \"/bin/app\""]), ""),
        (json!(["nice", "-n", "10", "/bin/app"]), ""),
        (json!(["sh", "-c", "cd /bin && ./app"]), ""),
    ] {
        let (_upstream, sandbox, name) = listing(&starting(entrypoint, vec![program("bin/app", "amd64")]));
        sandbox.write(
            "pod.yaml",
            format!("{{kind: Pod, spec: {{containers: [{{image: '{name}', {container}}}]}}}}"),
        );
        sandbox.run(&format!("{DOWNLOAD} --manifests pod.yaml")).exits(1).says("is built for amd64");
    }
}

#[test]
fn a_search_that_would_take_too_long_is_refused() {
    let path = format!("PATH={}", "/a:".repeat(30_000));
    let config = json!({"Env": [path], "Entrypoint": ["/sh", "-c", "x;".repeat(30_000)]});
    let (_upstream, sandbox, _) = listing(&Image::configured("arm64", config, vec![program("sh", "arm64")]));
    sandbox.run(DOWNLOAD).exits(1).says("limit of 500000 lookups");
}
