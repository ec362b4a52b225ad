use super::{LIST, Rehearsal};
use crate::support::Image;

#[test]
fn entries_go_to_their_places_and_every_edit_stays() {
    let it = Rehearsal::new();
    let [a, b, c, d, e] = ["a", "b", "c", "d", "e"]
        .map(|name| it.upstream.push(&format!("{name}:1"), &Image::single("amd64", name)));
    let server = it.record();
    server.pull(&d, "amd64");
    let edited = |first: &str, third: &str, last: &str| {
        format!(
            "\u{feff}# ours\r\ncomponents:\r\n  recorded:\r\n    images:\r\n{first}    - {b}  # why\r\n{third}    # amd64 nodes only\r\n    \
             - ref: {d}\r\n      arch: [amd64]\r\n{last}waivers: []\r\n"
        )
    };
    it.site.write(LIST, edited("", "", ""));
    for name in [&e, &d, &c, &b, &a] {
        server.pull(name, "amd64");
    }
    let [a, c, e] = [a, c, e].map(|name| format!("    - {name}\r\n"));
    assert_eq!(it.site.read(LIST), edited(&a, &c, &e));
}

#[test]
fn a_kill_loses_nothing_that_was_served() {
    let it = Rehearsal::new();
    let name = it.upstream.push("app:1", &Image::multi(&["amd64", "arm64"], "one"));
    it.upstream.put("/tool", crate::support::noise(1, 2 << 20));
    it.record().pull(&name, "amd64");
    it.record().body(&format!("/files/{}/tool", it.segment()));
    assert_eq!(it.entries(), ["HOST/app:1", "http://HOST/tool"]);
    it.travel("--locked");
}

#[test]
fn nothing_is_served_while_it_could_not_be_recorded() {
    let it = Rehearsal::new();
    it.upstream.put("/tool", "tool");
    let server = it.record();
    let path = format!("/files/{}/tool", it.segment());
    it.site.write(LIST, "components:\n  recorded:\n    fils: []\n");
    let refused = server.get(&path);
    assert_eq!(refused.status(), 500);
    assert!(refused.text().unwrap().contains("recorded.yml:3"));
    assert!(server.get("/").text().unwrap().contains("not recording"));
    it.site.write(LIST, "components: {recorded: {files: []}}");
    server.body(&path);
    it.site.run("preflight --store store").ok();
}

#[test]
fn lists_for_another_architecture_than_the_rehearsal_get_their_own_names() {
    let it = Rehearsal::new();
    let [listed, _] = ["/listed-arm64", "/new-arm64"].map(|path| it.upstream.put(path, path));
    it.site.write(
        "requirements/app.yml",
        format!("architectures: [arm64]\ncomponents: {{app: {{files: ['{listed}']}}}}"),
    );
    let server = it.record();
    for path in ["/listed-amd64", "/new-amd64"] {
        it.upstream.put(path, path);
        assert_eq!(server.body(&format!("/files/{}{path}", it.segment())), path.as_bytes());
    }
    server.stop();
    assert_eq!(it.entries(), ["http://HOST/new-${arch}  # guess: only amd64 was pulled"]);
    it.travel("").body(&format!("/files/{}/new-arm64", it.segment()));
}
