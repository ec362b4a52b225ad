//! Sites that differ in their distro.

use super::*;

const LISTS: &str = "components:
  app:
    packages: {os: [app], other: [tool]}
sites:
  north: {arch: [arm64], distros: [os]}
  south: {arch: [arm64], distros: [other]}
";

#[test]
fn each_site_gets_its_own_distro_and_a_prune_keeps_the_others() {
    let worlds = [
        World::deb(&["app 1; Depends: lib", "lib 1", "tool 1"]),
        World::rpm(&["app 1-1; requires lib", "lib 1-1", "tool 1-1"]),
    ];
    for world in worlds {
        let sandbox = &world.sandbox;
        sandbox.write(
            "requirements/other.yml",
            sandbox.read("requirements/os.yml").replace("  os:", "  other:"),
        );
        sandbox.write("requirements/app.yml", LISTS);
        sandbox.run("download").ok();
        sandbox.run("gc --unlisted --yes --site north").ok();
        for (site, own, foreign) in [("north", "os/lib", "other/"), ("south", "other/tool", "os/")] {
            sandbox.run(&format!("export --site {site} -o {site}.tar")).ok();
            sandbox.run(&format!("import {site}.tar --store {site}")).ok();
            sandbox.run(&format!("preflight --imported --store {site}")).ok();
            sandbox.run(&format!("list --store {site}")).ok().says(own).never_says(foreign);
        }
    }
}
