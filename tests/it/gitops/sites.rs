//! `sites:` and `--site`: one tree is rendered, locked, checked and exported for each site.

use super::*;

/// Stands in for Helm. The tag is 3 on Kubernetes 1.33, 5 on 1.35, and otherwise 1.
const HELM: &str = "#!/bin/sh\ncase \"$*\" in *=v1.33*) v=3 ;; *=v1.35*) v=5 ;; *) v=1 ;; esac\n";

const COMPONENTS: &str = "components:
  new: {images: ['HOST/kube-apiserver:v1.35.0']}
  old: {images: ['HOST/kube-apiserver:v1.33.0']}
  apps: {manifests: [../fleet]}
";

const SITES: &str = "sites:
  north: {components: [new, apps], arch: [amd64], set: {TAG: 2}}
  south: {components: [old, apps], arch: [arm64], set: {TAG: 4}}
";

/// Two versions of Kubernetes, and a release whose image depends on the version.
fn two_clusters() -> Site {
    let site = Site::new();
    for version in ["v1.33.0", "v1.35.0"] {
        site.upstream.push(&format!("kube-apiserver:{version}"), &Image::multi(&["amd64", "arm64"], version));
    }
    site.list("images", &[]);
    site.program("helm", &format!("{HELM}echo \"{}\"\n", site.pod("$v")));
    site.put("requirements/components.yml", COMPONENTS).put("fleet/web.yaml", &release(""));
    site
}

/// The same as two sites, with a pod whose image depends on a variable.
fn two_sites() -> Site {
    let site = two_clusters();
    site.put("requirements/sites.yml", SITES).write("fleet/pod.yaml", site.pod("${TAG}"));
    site
}

/// The tags of the image `web` in a store.
fn tags_in(site: &Site, store: &str) -> String {
    let listing = site.run(&format!("list --store {store}")).ok().stdout;
    let is_held = |tag: &u32| listing.contains(&format!("/web:{tag} "));
    Vec::from_iter((1..=6).filter(is_held).map(|tag| tag.to_string())).join(" ")
}

fn carry(site: &Site, flags: &str, store: &str) -> Run {
    site.run(&format!("export {flags} -o bundle.tar")).ok();
    let run = site.run(&format!("import bundle.tar --store {store}")).ok();
    std::fs::remove_file(site.path("bundle.tar")).unwrap();
    run
}

#[test]
fn each_site_gets_its_own_render_and_nothing_of_the_other() {
    let site = two_sites();
    site.with_tools("download").ok();
    assert_eq!(tags_in(&site, "store"), "2 3 4 5");
    for flags in ["", "--site north", "--site south"] {
        site.run(&format!("download --locked {flags}")).ok();
        site.run(&format!("preflight --store store {flags}")).ok();
        site.run(&format!("gc --unlisted --yes {flags}")).ok().never_says("keeping every");
    }
    assert_eq!(tags_in(&site, "store"), "2 3 4 5");
    carry(&site, "--site north", "north");
    carry(&site, "--site south", "south").says("south");
    assert_eq!(tags_in(&site, "north"), "2 5");
    assert_eq!(tags_in(&site, "south"), "3 4");
    site.run("preflight --imported --store south").ok().says("for arm64 against");
    assert_eq!(
        site.run("scan fleet/pod.yaml --site south").ok().stdout,
        format!("{}/web:4\n", site.upstream.host())
    );

    site.run(&format!("remove {}/web:3", site.upstream.host())).ok();
    site.red_with("--store store", "web:3: not-stored: for south: ");
    site.run("preflight --store store --site north").ok();
    site.run("gc --unlisted --yes").exits(1).says("web:3");
    site.run("gc --unlisted --yes --site north").ok();
    assert_eq!(tags_in(&site, "store"), "2 4 5");
}

#[test]
fn a_run_for_one_site_leaves_the_other_locked() {
    let site = two_sites();
    site.with_tools("download --site south").ok();
    assert_eq!(tags_in(&site, "store"), "3 4");
    site.with_tools("download --site north").ok();
    site.run("download --locked").ok();

    site.put("requirements/sites.yml", &SITES.replace("TAG: 2", "TAG: 6"));
    site.with_tools("download --site north").ok();
    site.run("download --locked --site south").ok();

    // Both sites take the chart by one range, so its pin moves for both.
    site.publish("/stable", &[("1.0.0", "1"), ("1.1.0", "1")]);
    site.with_tools("download --site north --update").ok();
    assert!(site.read(LOCK).contains("1.1.0"));
    site.run("preflight --site south").ok();
    site.run("download --locked --site south").ok();

    site.with_tools("download").ok();
    site.run("gc --unlisted --yes --site north").ok();
    assert_eq!(tags_in(&site, "store"), "3 4 5 6");
}

#[test]
fn an_update_for_one_site_keeps_the_build_of_the_other() {
    let site = two_sites();
    site.write("fleet/pod.yaml", site.pod("1"));
    site.with_tools("download").ok();
    site.upstream.push("web:1", &Image::multi(&["amd64", "arm64"], "rebuilt"));
    site.with_tools("download --site north --update").ok();
    site.run("download --locked --site south").ok();
    site.run("gc --unlisted --yes --site north").ok();
    site.run("preflight --store store").ok();
}

#[test]
fn a_manifest_at_a_url_is_locked_with_each_sites_variables() {
    let site = two_clusters();
    site.upstream.put("/pod.yaml", site.pod("${TAG}"));
    site.put("requirements/components.yml", &COMPONENTS.replace("../fleet", "'URL/pod.yaml'"));
    site.put("requirements/sites.yml", SITES).run("download").ok();
    assert_eq!(tags_in(&site, "store"), "2 4");
    site.run("download --site north").ok();
    site.run("preflight").ok().never_says("pod.yaml uses");
    site.run("download --locked").ok();
}

#[test]
fn a_variable_in_a_render_is_each_sites_own() {
    let site = two_clusters();
    site.program("helm", &format!("#!/bin/sh\necho '{}'\n", site.pod("${TAG}")));
    site.put("requirements/sites.yml", &SITES.replace("[new,", "[old,"));
    site.with_tools("download").ok();
    assert_eq!(tags_in(&site, "store"), "2 4");
    // No site names `new`, and it is covered all the same.
    site.run("list").ok().says("kube-apiserver:v1.35.0");
    site.run("gc --unlisted --yes --site south").ok();
    site.run("preflight --store store").ok();
}

#[test]
fn a_sites_variable_reaches_a_release_before_it_is_rendered() {
    for is_kustomized in [false, true] {
        let site = two_clusters();
        // This chart has a second image only if its value is 4.
        let helm = format!(
            "#!/bin/sh\necho '{}'\nfor word; do case $word in --values=*)\n\
             while read -r line; do case $line in *mode*4*) echo '---\n{}' ;; esac; done <\"${{word#*=}}\"\n\
             esac; done\n",
            site.pod("1"),
            site.pod("6")
        );
        site.program("helm", &helm).publish("/stable", &[("1.2.0", "1"), ("1.4.0", "1")]);
        let web = release("values: {mode: '${TAG:=0}'}").replace("1.x", "'1.${TAG}.0'");
        site.put("requirements/sites.yml", SITES).put("fleet/web.yaml", &web);
        if is_kustomized {
            site.put("fleet/kustomization.yaml", "resources: [web.yaml]");
        }
        site.with_tools("download").ok();
        carry(&site, "--site north", "north").says("web:1.2.0").never_says("web:1.4.0");
        carry(&site, "--site south", "south").says("web:1.4.0");
        assert_eq!(tags_in(&site, "north"), "1");
        assert_eq!(tags_in(&site, "south"), "1 6");
    }
}

#[test]
fn export_names_the_components_that_reach_no_site() {
    let site = two_sites();
    site.with_tools("download").ok();
    site.run("export --listed -o first/").ok().never_says("no site names");
    site.put("requirements/more.yml", "components: {recorded: {images: ['HOST/web:6']}}");
    site.run("export --listed -o second/").ok().says("no site names: app, recorded;");
}

#[test]
fn a_sites_need_replaces_its_earlier_one() {
    let site = two_clusters();
    site.with_tools("download").ok();
    carry(&site, "--listed --component old,apps --arch arm64 --label south", "vm");
    site.put("requirements/sites.yml", SITES).with_tools("download").ok();
    carry(&site, "--site south", "vm").never_says("other lists");

    site.put("requirements/more.yml", "components: {other: {images: ['HOST/web:6']}}");
    site.put("requirements/sites.yml", &SITES.replace("[old, apps]", "[other]")).with_tools("download").ok();
    carry(&site, "--site south", "vm").never_says("other lists");
    site.run("gc --unlisted --imported --yes --store vm").ok();
    assert_eq!(tags_in(&site, "vm"), "6");
}

#[test]
fn without_sites_each_version_gets_its_render() {
    let site = two_clusters();
    site.with_tools("download").ok();
    assert_eq!(tags_in(&site, "store"), "3 5");
    site.run("preflight --store store --component old,apps").ok();
    site.run("download --locked --component new,apps").ok();

    site.put("requirements/components.yml", &COMPONENTS.replace("old: {", "old: {depends_on: [apps], "));
    site.with_tools("download").ok();
    site.run("gc --unlisted --yes").ok();
    assert_eq!(tags_in(&site, "store"), "3");
}

#[test]
fn export_and_gc_take_the_flags_of_a_render() {
    let site = two_clusters();
    site.write("fleet/pod.yaml", site.pod("${TAG}"));
    let flags = "--set TAG=2 --kube-version 1.34.0";
    site.with_tools(&format!("download {flags}")).ok();
    site.run("export --listed -o bundle.tar").exits(1);
    site.run(&format!("gc --unlisted --yes {flags}")).ok().never_says("keeping every");
    carry(&site, &format!("--listed {flags}"), "vm");
    assert_eq!(tags_in(&site, "vm"), "1 2");
}

#[test]
fn a_waiver_is_unused_only_if_no_site_uses_it() {
    let site = two_sites();
    site.with_tools("download").ok();
    site.run(&format!("remove {}/web:3", site.upstream.host())).ok();
    site.put(
        "requirements/waivers.yml",
        "waivers: [{match: '*/web:3', reason: a}, {match: stale, reason: b}]",
    );
    site.run("preflight --store store").ok().says("`stale` matches no").never_says("web:3` matches no");
}

#[test]
fn a_bad_site_or_flag_is_refused() {
    let site = two_sites();
    site.with_tools("download").ok();
    for (command, words) in [
        ("lock --site nort", "north"),
        ("lock --site north --arch arm64", "--arch arm64 contradicts the site `north`"),
        ("lock --site north --component old", "--component old contradicts"),
        ("lock --set TAG=2", "--set TAG contradicts the site `south`"),
        ("preflight --site south --kube-version 1.35.0", "which has v1.33.0"),
        ("preflight --manifests fleet", "name the site with --site"),
        ("preflight --imported --site north", "--site"),
        ("preflight --from pods.json --site north", "stands in for lists"),
        ("export --site north --component apps -o a.tar", "leaves out a part of the site"),
        ("export --site north --label other -o a.tar", "--label"),
    ] {
        site.run(command).exits(2).says(words);
    }
    for (entry, words) in [
        ("east: {components: [appz]}", "component `appz`"),
        ("east: {distros: [debian-12]}", "distro `debian-12`"),
        ("east: {arch: [sparc]}", "sparc"),
        ("east: {kube_version: latest}", "not a version of Kubernetes"),
        ("east side: {arch: [amd64]}", "cannot name a site"),
        ("north: {arch: [amd64]}", "is also at requirements/sites.yml:2"),
    ] {
        site.put("requirements/z.yml", &format!("sites:\n  {entry}\n"));
        site.run("preflight --site north").exits(2).says("z.yml:2").says(words);
    }
}
