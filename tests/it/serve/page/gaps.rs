//! A gap that is meant looks different from one that is not, and a real one never looks meant.

use super::{Site, cells, rows, section, text};
use crate::support::{Image, Server, push, wait_until};

/// Lists `whole` for both architectures, `half` for amd64, and two files that each have a build for both.
fn listed_site() -> Site {
    let site = Site::new();
    for name in ["whole", "half"] {
        site.upstream.push(&format!("quay.io/org/{name}:1"), &Image::multi(&["amd64", "arm64"], name));
    }
    for path in ["amd64/tool", "arm64/tool", "agent-intel", "agent-other"] {
        site.upstream.put(&format!("/files/dl.example/{path}"), path);
    }
    let list = "components:
  app:
    images: [quay.io/org/whole:1, {ref: 'quay.io/org/half:1', arch: [amd64]}]
    files:
      - {url: 'https://dl.example/${arch}/tool'}
      - {url: 'https://dl.example/agent-intel', arch: [amd64]}
      - {url: 'https://dl.example/agent-other', arch: [arm64]}
";
    site.write("requirements/app.yml", list);
    site.download("");
    site
}

fn carry(site: &Site, name: &str, flags: &str) -> Server {
    site.run(&format!("export -o {name}.tar {flags}")).ok();
    site.run(&format!("import {name}.tar --store far")).ok();
    site.serve("--store far")
}

#[test]
fn what_the_lists_leave_out_is_not_missing() {
    let site = listed_site();
    let server = carry(&site, "site", "--listed");
    assert_eq!(cells(&server, "org/half"), "held not listed");
    assert_eq!(cells(&server, "agent-other"), "not listed held");
    let page = text(&server, "/");
    assert!(page.contains("amd64 only, as listed") && !page.contains("class=\"gap\""), "{page}");
    assert!(section(&server, "gaps=on", "held").contains("Nothing matches"));
    assert!(text(&server, "/?kind=image&name=quay.io/org/half:1").contains("not listed"));
}

#[test]
fn what_the_lists_ask_for_and_the_store_has_lost_is_missing() {
    let site = listed_site();
    drop(carry(&site, "site", "--listed"));
    site.run("remove --store far https://dl.example/arm64/tool https://dl.example/agent-other").ok();
    let server = site.serve("--store far");
    assert_eq!(cells(&server, "amd64/tool"), "held missing");
    assert_eq!(cells(&server, "agent-intel"), "held missing");
    assert_eq!(cells(&server, "org/half"), "held not listed");
}

#[test]
fn a_need_for_fewer_architectures_or_none_excuses_no_gap() {
    let site = listed_site();
    drop(carry(&site, "intel", "--listed --arch amd64"));
    let server = carry(&site, "tools", "https://dl.example/*");
    assert_eq!(cells(&server, "org/whole"), "held missing");
    assert_eq!(cells(&server, "org/half"), "held missing");
    assert_eq!(cells(&site.serve(""), "org/half"), "held missing");
}

#[test]
fn what_the_lists_ask_for_and_a_waiver_lets_pass_is_missing() {
    let site = listed_site();
    site.upstream.push("quay.io/org/late:1", &Image::multi(&["amd64"], "late"));
    site.write("requirements/late.yml", "components: {late: {images: ['quay.io/org/late:1']}}");
    site.download("--arch amd64");
    // The counterpart of `agent-intel` is gone, and nothing in the bundle has its name.
    site.run("remove https://dl.example/agent-other").ok();
    let waivers = "waivers: [{match: '*/late:1', reason: later}, {match: '*/agent-other', reason: later}]";
    site.write("requirements/waivers.yml", waivers);
    let server = carry(&site, "site", "--listed");
    assert_eq!(cells(&server, "org/late"), "held missing");
    assert_eq!(cells(&server, "agent-intel"), "held missing");
    assert_eq!(cells(&server, "org/half"), "held not listed");
}

#[test]
fn the_programs_of_k3s_share_a_row() {
    let site = crate::serve::rancher::k3s_site();
    site.download("");
    let server = site.serve("");
    assert_eq!(cells(&server, "/k3s*"), "held held");
    assert!(!text(&server, "/").contains("class=\"gap\""));
}

#[test]
fn a_push_leaves_the_mirrored_rows_as_they_are() {
    let (site, _) = Site::with_app();
    let server = site.serve("--allow-push");
    let before = rows(&server, "", "held");
    let wide = Image::multi(&["amd64", "arm64", "ppc64le", "s390x", "riscv64"], "wide");
    assert_eq!(push(&server, "site/wide", "1", &wide).status(), 201);
    assert_eq!(push(&server, "site/narrow", "1", &Image::multi(&["amd64"], "narrow")).status(), 201);
    let after = rows(&server, "", "held");
    assert!(before.iter().all(|row| after.contains(row)), "{before:?} {after:?}");
    assert!(
        after.iter().any(|row| row.contains("site/wide:1 pushed for") && row.contains("s390x")),
        "{after:?}"
    );
    assert_eq!(cells(&server, "site/narrow:1"), "held not pushed");
    assert!(!text(&server, "/").contains("class=\"gap\""));
}

#[test]
fn under_record_only_what_has_no_other_build_is_marked() {
    let site = Site::new();
    let both =
        |name: &str| site.upstream.push(&format!("{name}:1"), &Image::multi(&["amd64", "arm64"], name));
    let pulls = [
        (both("first"), "amd64"),
        (both("second"), "arm64"),
        (site.upstream.push("lone:1", &Image::multi(&["amd64"], "lone")), "amd64"),
    ];
    let server = site.record(&format!("--allow {} --retries 0", site.upstream.host()));
    for (name, arch) in &pulls {
        server.pull(name, arch);
    }
    wait_until(|| rows(&server, "", "held").len() == 4 && text(&server, "/").contains("no arm64 build"));
    assert_eq!(cells(&server, "first:1"), "held not pulled");
    assert_eq!(cells(&server, "second:1"), "not pulled held");
    assert_eq!(cells(&server, "lone:1"), "held no build");
    assert_eq!(rows(&server, "gaps=on", "held").len(), 2);
    let recorded = section(&server, "", "recorded");
    let lone = recorded.split("<tr>").find(|row| row.contains("lone:1")).unwrap();
    assert!(lone.contains("<td class=\"dim\">amd64</td>"), "{lone}");
}
