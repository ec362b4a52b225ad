//! Reads what a Kubernetes pod's spec says beside its images.
//!
//! - Its node selector and affinity say on which architectures the images are needed.
//! - Its commands name the programs that must be built for those architectures.
//! - Its variables may be part of another image's name, as in `--agent=$(REGISTRY)/agent:v1`.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};

use super::template;
use crate::model::command::ContainerCommand;
use crate::model::platform::Arch;
use crate::util::yaml::Node;

const REQUIRED: [&str; 4] =
    ["affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms"];

/// The architectures of the Linux nodes that `spec` may be scheduled on. `None` means all of them.
pub fn arches(spec: &Node) -> Option<BTreeSet<Arch>> {
    let selector = spec.get("nodeSelector").map_or(&[][..], Node::entries);
    let terms = REQUIRED.iter().try_fold(spec, |node, key| node.get(key)).map_or(&[][..], Node::items);
    if selector.is_empty() && terms.is_empty() {
        return None;
    }
    let allowed = |arch: &Arch| {
        let selected = selector.iter().all(|(label, value)| matches(*arch, label, &[value]) != Some(false));
        selected && (terms.is_empty() || terms.iter().any(|term| term_allows(term, *arch)))
    };
    let arches: BTreeSet<Arch> = Arch::ALL.into_iter().filter(allowed).collect();
    (arches.len() < Arch::ALL.len()).then_some(arches)
}

fn term_allows(term: &Node, arch: Arch) -> bool {
    term.get("matchExpressions").map_or(&[][..], Node::items).iter().all(|expression| {
        let values: Vec<&Node> = expression.get("values").map_or(&[][..], Node::items).iter().collect();
        let matched = matches(arch, expression.text_at("key").unwrap_or_default(), &values);
        !matches!(
            (expression.text_at("operator"), matched),
            (Some("In"), Some(false)) | (Some("NotIn"), Some(true))
        )
    })
}

/// Whether `label` has one of `values` on a Linux node of this architecture. `None` if the architecture does
/// not decide that.
fn matches(arch: Arch, label: &str, values: &[&Node]) -> Option<bool> {
    let own = match label.strip_prefix("beta.").unwrap_or(label) {
        "kubernetes.io/arch" => arch.go_name(),
        "kubernetes.io/os" => "linux",
        _ => return None,
    };
    let values: Vec<&str> = values.iter().map(|value| value.text().map(str::trim)).collect::<Option<_>>()?;
    // A variable, a placeholder such as `__ARCH__` or a value that was left empty could stand for any.
    let literal = |value: &&str| {
        value.starts_with(char::is_lowercase)
            && value.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
    };
    values.iter().all(literal).then(|| {
        values.iter().any(|value| {
            *value == own || (own != "linux" && value.parse::<Arch>().is_ok_and(|named| named == arch))
        })
    })
}

/// What a container's `command` or `args`, its exec probes and its hooks run.
pub fn commands(container: &Node) -> Vec<ContainerCommand> {
    let texts = |list: &Node| Vec::from_iter(list.items().iter().filter_map(Node::text).map(str::to_owned));
    let folder = container.word("workingDir").map(str::to_owned);
    let command = |words, after_entrypoint| ContainerCommand {
        words,
        after_entrypoint,
        folder: folder.clone(),
        is_verbatim: true,
    };
    let probes = ["livenessProbe", "readinessProbe", "startupProbe"].map(|probe| container.get(probe));
    let hooks = ["postStart", "preStop"].map(|hook| container.get("lifecycle")?.get(hook));
    let handlers = probes.into_iter().chain(hooks).flatten().map(|handler| texts(handler.at("exec.command")));
    let mut commands =
        Vec::from_iter(handlers.filter(|words| !words.is_empty()).map(|words| command(words, false)));
    let program = texts(container.at("command"));
    let arguments = texts(container.at("args"));
    if !program.is_empty() {
        commands.push(command([program, arguments].concat(), false));
    } else if folder.is_some() || !arguments.iter().all(|word| word.starts_with("--")) {
        commands.push(command(arguments, true));
    }
    commands
}

/// A container's environment variables, by name.
pub type Variables<'a> = HashMap<&'a str, Cow<'a, str>>;

/// The values in a container's `env`.
pub fn variables(container: &Node) -> Variables<'_> {
    let mut variables = Variables::new();
    for item in container.get("env").map_or(&[][..], Node::items) {
        if let Some((name, value)) = item.text_at("name").zip(item.text_at("value")) {
            let value = expand(value, &variables);
            variables.insert(name, value);
        }
    }
    variables
}

/// Fills in the variables that are short enough to be part of a reference.
pub fn expand<'t>(text: &'t str, variables: &Variables<'_>) -> Cow<'t, str> {
    template::replace(text, |name| {
        variables.get(name).map(|value| &**value).filter(|value| value.len() < 300)
    })
}
