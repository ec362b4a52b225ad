//! Writes the lists for the products' current versions, as people write them.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::product::{Form, Part, Product};
use super::world::{self, World};
use crate::packages::sha256;

/// The habits of whoever wrote the lists.
pub struct Style {
    quote: &'static str,
    line_end: &'static str,
    has_bom: bool,
    has_last_line_end: bool,
    /// Keys stand in braces on one line.
    is_flow: bool,
}

impl Style {
    pub fn new(rng: &mut Rng) -> Self {
        Self {
            quote: rng.choice(["", "'", "\""]).unwrap(),
            line_end: rng.choice(["\n", "\r\n"]).unwrap(),
            has_bom: rng.bool(),
            has_last_line_end: rng.bool(),
            is_flow: rng.bool(),
        }
    }

    fn quoted(&self, text: &str) -> String {
        let quote = if self.quote.is_empty() && text.contains(['{', '*']) { "'" } else { self.quote };
        format!("{quote}{text}{quote}")
    }

    /// One entry with these keys, whose values are YAML already.
    fn entry(&self, keys: &[(&str, String)]) -> String {
        let keys = Vec::from_iter(keys.iter().map(|(key, value)| format!("{key}:  {value}")));
        if self.is_flow {
            format!("      - {{ {} }}\n", keys.join(" , "))
        } else {
            format!("      - {}\n", keys.join("   # größer\n        "))
        }
    }

    fn saved(&self, text: &str) -> String {
        let text = if self.has_last_line_end { text } else { text.trim_end() };
        format!("{}{}", if self.has_bom { "\u{feff}" } else { "" }, text.replace('\n', self.line_end))
    }
}

/// Each file's text, by its path. The components alternate between two files, and the top level is in a third.
pub fn write(products: &[Product], world: &World, style: &Style) -> BTreeMap<String, String> {
    let host = world.upstream.host();
    let url = world.upstream.url("");
    let mut top = format!("mirrors:\n  registry.k8s.io: ['{host}']\n  '{host}': ['{host}']\n");
    for prefix in ["https://dl.k8s.io", "https://raw.githubusercontent.com", url.as_str()] {
        top += &format!("  '{prefix}': ['{url}']\n");
    }
    top += "vars:\n  unused: 1.9.9\n";
    for product in products.iter().filter(|product| product.form == Form::TopVariable) {
        top +=
            &format!("  release: {}  # not {}\n", style.quoted(&product.current.to_string()), product.first);
    }
    top += "distros:\n";
    for Product { name, .. } in products {
        top += &format!("  os-{name}: {{type: deb, repos: [{{url: '{url}/{name}/', trusted: true}}]}}\n");
    }
    let mut texts = [top, "---\ncomponents:\n".into(), "# Ünïcode 1.9.9\n\ncomponents:\n".into()];
    for (number, product) in products.iter().enumerate() {
        let text = &mut texts[1 + number % 2];
        *text += &format!("\n  {}:  # began at {}\n", product.name, product.tag(product.first));
        if let [arch] = product.arches[..] {
            *text += &format!("    arch: [{arch}]\n");
        }
        *text += &component(product, world, style);
    }
    let paths = ["top.yml", "one.yml", "two.yaml"].map(|name| format!("requirements/{name}"));
    paths.into_iter().zip(texts.map(|text| style.saved(&text))).collect()
}

fn component(product: &Product, world: &World, style: &Style) -> String {
    let Product { name, prefix, suffix, current, first, .. } = product;
    let host = world.upstream.host();
    let home = world.upstream.url(&format!("/{name}"));
    let text = |text: String| style.quoted(&text);
    let short = |entry: String| format!("      - {}   # was {first}\n", text(entry));
    let image = format!("{host}/{name}:{}", product.tag(*current));
    let digest = || world::image(name, *current, product.arches_of(Part::Image)).digest();
    let chart = |version: String| {
        let checksum = format!("'{}'", sha256(world::chart_archive(name, *current)));
        let keys = [
            ("repo", text(home.clone())),
            ("name", name.clone()),
            ("version", text(version)),
            ("sha256", checksum),
        ];
        format!("    charts:\n{}", style.entry(&keys))
    };
    let package = |entry: String| format!("    packages:\n     os-{name}:\n{}", short(entry));
    let images = |entries: String| format!("    images:\n{entries}");
    match product.form {
        Form::Image => images(short(image)),
        Form::ImageWithDigest => images(style.entry(&[("digest", text(digest())), ("ref", text(image))])),
        Form::ImageAtDigest => images(short(format!("{image}@{}", digest()))),
        Form::Chart => chart(current.to_string()),
        Form::OciChart => {
            let keys = [
                ("ref", text(format!("oci://{host}/charts/{name}"))),
                ("version", text(current.to_string())),
            ];
            format!("    charts:\n{}", style.entry(&keys))
        }
        Form::GitTag => {
            let refs = format!("[{}]", text(product.tag(*current)));
            format!("    git:\n{}", style.entry(&[("url", text(format!("{home}/repo"))), ("refs", refs)]))
        }
        Form::Variable => {
            let checksum = |arch: &&str| format!("{arch}: '{}'", sha256(world::file(name, *current, arch)));
            let checksums = format!("{{{}}}", Vec::from_iter(product.arches.iter().map(checksum)).join(", "));
            let file = [("url", text(format!("{home}/${{version}}/tool-${{arch}}"))), ("sha256", checksums)];
            let tag = format!("{prefix}${{version}}{suffix}");
            [
                format!("    vars: {{version: {}}}\n", text(current.to_string())),
                images(short(format!("{host}/{name}:{tag}")) + &short(format!("{host}/{name}-agent:{tag}"))),
                format!("    files:\n{}", style.entry(&file)),
                package(format!("{name}=${{version}}-*")),
            ]
            .concat()
        }
        Form::TopVariable => {
            let url = format!("{home}/${{release}}/tool-${{arch}}");
            let file = [("url", text(url.clone())), ("checksum_url", text(url + ".sha256"))];
            [
                format!("    files:\n{}", style.entry(&file)),
                images(short(format!("{host}/{name}:{prefix}${{release}}{suffix}"))),
                chart("${release}".into()),
            ]
            .concat()
        }
        Form::StatedPackage => package(format!("{name}={current}-1")),
        Form::PinnedPackage => package(name.clone()),
        Form::Kubeadm => format!("    kubeadm: {}\n", text(format!("{prefix}{current}"))),
    }
}
