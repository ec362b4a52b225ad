//! Go's `text/template`, with the common functions of the library Sprig.
//!
//! Argo CD and the Flux Operator write resources as Go templates, which stowage fills in to learn what they
//! deploy.
//!
//! The `gotmpl` crate, called the *engine* here, has the language. The functions and the limits are ours. A
//! function that is not here, such as one that reads the clock, is an error when a template calls it.

mod arguments;
mod budget;
mod collections;
mod convert;
mod fields;
mod numbers;
mod printing;
mod strings;
#[cfg(test)]
mod tests;
mod yaml;

use std::sync::Arc;

use gotmpl::parse::{CommandNode, Expr, ListNode, Node, TextNode};
use gotmpl::{Template, TemplateError, Value};
use serde_json::Value as Json;

use crate::util::error::{Error, Result};
use arguments::Arguments;
use budget::{Budget, Output};

pub use convert::adler32;
pub use yaml::{data_of, to_yaml};

const MAX_TEMPLATE: usize = 1 << 20;
/// The engine's parser recurses for each, with no limit of its own.
const MAX_ELSE_IFS: usize = 200;
/// The name of the text itself, among the templates that it defines.
const MAIN: &str = "template";

/// A function that a caller adds. It replaces any other function of the same name.
pub type Function = fn(&[Json]) -> Result<Json>;

/// What `.key` gives for a map that lacks the key: Go's `missingkey` option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MissingKey {
    /// No value, which is printed as `<no value>`.
    Default,
    /// An empty string in one of [`Settings::string_maps`], and no value in any other map.
    Zero,
    Error,
}

/// The Go type that the numbers in the data have. It shows when they are printed or compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numbers {
    /// Each is a `float64`, as Go's own JSON reader gives them. A million is printed as `1e+06`.
    Floats,
    /// A whole number is an integer, as Kubernetes' JSON reader gives it.
    WholeAsIntegers,
}

/// How a program has set its templates up.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub delimiters: (&'a str, &'a str),
    pub missing_key: MissingKey,
    pub numbers: Numbers,
    pub functions: &'a [(&'a str, Function)],
    /// The name of a function that returns the data.
    pub data_function: Option<&'a str>,
    /// The dotted paths of the maps in the data that are a `map[string]string` in Go. For a key that such a map
    /// lacks, `index` gives an empty string.
    pub string_maps: &'a [&'a str],
}

impl Default for Settings<'_> {
    fn default() -> Self {
        Self {
            delimiters: ("{{", "}}"),
            missing_key: MissingKey::Default,
            numbers: Numbers::Floats,
            functions: &[],
            data_function: None,
            string_maps: &[],
        }
    }
}

/// Fills in a template. An error may quote the template or the data.
pub fn render(text: &str, data: &Json, settings: &Settings<'_>) -> Result<String> {
    let (left, right) = settings.delimiters;
    if !text.contains(left) {
        return Ok(text.to_owned());
    }
    if text.len() > MAX_TEMPLATE {
        return Err(Error::failed("the template is larger than the limit of 1 MiB"));
    }
    let chained = |rest: &&str| ["if", "with"].iter().any(|word| rest.trim_start().starts_with(word));
    if text.split("else").filter(chained).count() > MAX_ELSE_IFS {
        return Err(Error::failed(format!(
            "the template has more `else if` than the limit of {MAX_ELSE_IFS}"
        )));
    }
    let data = convert::from_json(data, settings.numbers);
    let budget = Arc::new(Budget::default());
    let missing_key = match settings.missing_key {
        MissingKey::Default => gotmpl::MissingKey::Invalid,
        MissingKey::Zero => gotmpl::MissingKey::ZeroValue,
        MissingKey::Error => gotmpl::MissingKey::Error,
    };
    let template = Template::new(MAIN)
        .delims(left, right)
        .missing_key(missing_key)
        .max_range_iters(budget::rounds_for(text));
    let template = with_functions(template, &data, settings, &budget).parse(text).map_err(explain)?;
    let mut output = Output::new(&budget, text);
    let template = with_hooks(template, settings.missing_key);
    // A text that has only white space and definitions gets no name.
    let result = match template.lookup(MAIN) {
        Some(_) => template.execute_template_fmt(&mut output, MAIN, &data),
        None => template.execute_fmt(&mut output, &data),
    };
    match result {
        Ok(()) => Ok(output.text),
        Err(TemplateError::Write) => Err(budget::exceeded()),
        Err(cause) => Err(explain(cause)),
    }
}

fn explain(cause: TemplateError) -> Error {
    match cause {
        TemplateError::UndefinedFunction(name) => {
            Error::failed(format!("the template function `{name}` is not followed"))
        }
        TemplateError::RangeIterLimit => budget::exceeded(),
        other => Error::failed(other.to_string()),
    }
}

/// Starts each named template with an empty text, by which [`Output`] counts its calls. Templates that call
/// each other and write nothing could otherwise run for ever. Also has [`printing`] print each value.
fn with_hooks(mut template: Template, missing_key: MissingKey) -> Template {
    let names = Vec::from_iter(template.templates().into_iter().map(str::to_owned));
    for name in names {
        if let Some(mut body) = template.lookup(&name).cloned() {
            if missing_key == MissingKey::Zero {
                fields::rewrite(&mut body);
            }
            pipe_to_printing(&mut body);
            body.nodes.insert(0, Node::Text(TextNode { pos: body.pos, text: "".into() }));
            template = template.add_parse_tree(&name, body);
        }
    }
    template
}

fn pipe_to_printing(body: &mut ListNode) {
    for node in &mut body.nodes {
        match node {
            Node::Action(action) if action.pipe.decl.is_empty() => {
                let function = Expr::Identifier(action.pos, printing::FOR_OUTPUT.into());
                action.pipe.commands.push(CommandNode { pos: action.pos, args: vec![function] });
            }
            Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
                pipe_to_printing(&mut branch.body);
                if let Some(otherwise) = &mut branch.else_body {
                    pipe_to_printing(otherwise);
                }
            }
            Node::List(list) => pipe_to_printing(list),
            _ => {}
        }
    }
}

fn with_functions(
    mut template: Template,
    data: &Value,
    settings: &Settings<'_>,
    budget: &Arc<Budget>,
) -> Template {
    let tables = [
        printing::FUNCTIONS,
        strings::FUNCTIONS,
        numbers::FUNCTIONS,
        collections::FUNCTIONS,
        convert::FUNCTIONS,
    ];
    for &(name, count, function) in tables.into_iter().flatten() {
        let checked = move |values: &[Value]| function(Arguments::new(values, count)?);
        // Sprig's `mustFirst` differs from `first` only in how it fails.
        let strict_name = format!("must{}", strings::title(name));
        template = add(template, name, budget, checked);
        template = add(template, &strict_name, budget, checked);
    }
    let at_path = |path: &&str| path.split('.').try_fold(data, |value, key| value.field(key)).cloned();
    let string_maps = Vec::from_iter(settings.string_maps.iter().filter_map(at_path));
    let same_maps = string_maps.clone();
    template = template.func(fields::READ, move |values| fields::read(values, &same_maps));
    template = template.func("index", move |values| collections::index(values, &string_maps));
    for &(name, function) in settings.functions {
        template = add(template, name, budget, move |values| {
            let arguments = Vec::from_iter(values.iter().map(convert::to_json));
            Ok(convert::from_json(&function(&arguments)?, Numbers::Floats))
        });
    }
    if let Some(name) = settings.data_function {
        let data = data.clone();
        template = template.func(name, move |_| Ok(data.clone()));
    }
    template
}

/// Adds a function whose arguments and result are charged to the budget.
fn add(
    template: Template,
    name: &str,
    budget: &Arc<Budget>,
    function: impl Fn(&[Value]) -> Result<Value> + Send + Sync + 'static,
) -> Template {
    let budget = budget.clone();
    let own_name = name.to_owned();
    template.func(name, move |values| {
        let result = budget.call(values, &function);
        result.map_err(|error| TemplateError::Exec(format!("`{own_name}`: {}", error.message)))
    })
}
