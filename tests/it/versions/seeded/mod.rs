//! Random upstreams with gaps in their architectures, against an oracle that knows nothing of stowage.
//!
//! After each `upgrade`, the lists are byte for byte what the oracle writes for the newest complete versions
//! in range, and `download --locked` and preflight pass.

mod lists;
mod product;
mod world;

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::support::*;
use lists::Style;
use product::{ARCHES, Form, Product, STEPS};
use world::World;

const ROUNDS: usize = 3;
const LOCK: &str = "requirements/stowage.lock";

#[test]
fn each_upgrade_reaches_the_newest_complete_versions_and_changes_no_other_byte() {
    for_each_seed("STOWAGE_UPGRADE_SEEDS", "0..6", 2, |seed| {
        let mut site = Site::new(seed);
        site.run("download").ok();
        for _ in 0..ROUNDS {
            site.live_a_month();
        }
    });
}

/// Some lists, with the upstream that they name.
struct Site {
    rng: Rng,
    world: World,
    sandbox: Sandbox,
    products: Vec<Product>,
    style: Style,
}

impl Site {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut forms = Form::ALL.to_vec();
        rng.shuffle(&mut forms);
        forms.truncate(6);
        let products =
            forms.into_iter().enumerate().map(|(number, form)| Product::new(number, form, &mut rng));
        let products = Vec::from_iter(products);
        let mut world = World::new();
        world.publish(&products);
        let site = Self { style: Style::new(&mut rng), rng, world, sandbox: Sandbox::new(), products };
        for (path, text) in site.expected_lists() {
            site.sandbox.write(&path, text);
        }
        site
    }

    /// Every name has a mirror on loopback, and only the mirrors are asked. The proxy keeps a stray request there.
    fn run(&self, command: &str) -> Run {
        let mut command = self.sandbox.command(&format!("{command} --mirrors-only"));
        command.env("HTTPS_PROXY", self.world.upstream.url("")).env("NO_PROXY", "127.0.0.1");
        Run::of(command)
    }

    fn expected_lists(&self) -> BTreeMap<String, String> {
        lists::write(&self.products, &self.world, &self.style)
    }

    /// Every file beside the lists, the lock too.
    fn files(&self) -> BTreeMap<String, String> {
        let names = std::fs::read_dir(self.sandbox.path("requirements")).unwrap();
        let paths = names.map(|file| format!("requirements/{}", file.unwrap().file_name().to_string_lossy()));
        paths.map(|path| (path.clone(), self.sandbox.read(&path))).collect()
    }

    fn live_a_month(&mut self) {
        for product in &mut self.products {
            product.release_more(&mut self.rng);
        }
        self.world.publish(&self.products);
        let step = self.rng.usize(..STEPS.len());
        let only = (self.rng.u8(..4) == 0)
            .then(|| self.products[self.rng.usize(..self.products.len())].name.clone());
        let upgrade = format!("upgrade {} --to {}", only.as_deref().unwrap_or_default(), STEPS[step]);

        let before = self.files();
        if self.rng.bool() {
            self.run(&format!("{upgrade} --dry-run")).ok();
            assert_eq!(self.files(), before, "a dry run wrote");
        } else {
            self.fail_to(&upgrade, only.as_deref());
            assert_eq!(self.files(), before, "a failed upgrade wrote");
        }

        let said = self.run(&upgrade).ok();
        for product in &mut self.products {
            if only.as_ref().is_none_or(|name| *name == product.name) {
                product.current = product.best(step);
            }
        }
        self.check(&format!("`{upgrade}` said:\n{}{}\n{:#?}", said.stdout, said.stderr, self.products));
    }

    /// Runs `upgrade` while upstream refuses all that it is asked about one of the chosen products.
    fn fail_to(&mut self, upgrade: &str, only: Option<&str>) {
        let chosen = self.products.iter().filter(|product| only.is_none_or(|name| name == product.name));
        let product = self.rng.choice(Vec::from_iter(chosen)).unwrap();
        self.world.refuse(Some(product));
        self.run(upgrade).exits(1);
        self.world.refuse(None);
    }

    fn check(&self, story: &str) {
        let mut lists = self.files();
        let lock = lists.remove(LOCK).unwrap();
        let expected = self.expected_lists();
        assert_eq!(Vec::from_iter(lists.keys()), Vec::from_iter(expected.keys()));
        for (path, text) in &lists {
            assert!(*text == expected[path], "{path} is:\n{text}\nand not:\n{}\n{story}", expected[path]);
        }
        for product in self.products.iter().filter(|product| product.form == Form::PinnedPackage) {
            for (version, arch) in
                product.releases.keys().flat_map(|version| ARCHES.map(|arch| (version, arch)))
            {
                let file = format!("{}_{version}-1_{arch}.deb", product.name);
                let is_due = *version == product.current && product.arches.contains(&arch);
                assert_eq!(lock.contains(&file), is_due, "{file} in:\n{lock}\n{story}");
            }
        }
        self.run("download --locked").ok();
        self.sandbox.run("preflight --store store").ok();
    }
}
