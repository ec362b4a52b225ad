//! Reads `.key` as Go does under `missingkey=zero`, where a `map[string]string` gives an empty string for a key
//! that it lacks. The engine has only one type of map, so each such read becomes a call of [`read`].
//!
//! Argo CD and the Flux Operator write resources as Go templates, which stowage fills in to learn what they
//! deploy. The *engine* is the `gotmpl` crate, which runs those templates.

use gotmpl::parse::{CommandNode, Expr, ListNode, Node, PipeNode};
use gotmpl::{TemplateError, Value};

use super::collections;

/// The name by which templates call [`read`].
pub const READ: &str = "fieldOrZero";

/// Follows keys from a value, which comes first in `values`.
pub fn read(values: &[Value], string_maps: &[Value]) -> gotmpl::Result<Value> {
    let Some((first, keys)) = values.split_first() else { return Ok(Value::Nil) };
    let mut value = first.clone();
    for key in keys {
        value = match value {
            Value::Nil => break,
            Value::Map(_) => collections::index(&[value, key.clone()], string_maps)?,
            _ => return Err(TemplateError::Exec(format!("the field `{key}` is read from what is no map"))),
        };
    }
    Ok(value)
}

/// Turns each read of a field in a template into a call.
pub fn rewrite(body: &mut ListNode) {
    for node in &mut body.nodes {
        match node {
            Node::Action(action) => rewrite_pipe(&mut action.pipe),
            Node::If(branch) | Node::Range(branch) | Node::With(branch) => {
                rewrite_pipe(&mut branch.pipe);
                rewrite(&mut branch.body);
                if let Some(otherwise) = &mut branch.else_body {
                    rewrite(otherwise);
                }
            }
            Node::Template(call) => {
                if let Some(pipe) = &mut call.pipe {
                    rewrite_pipe(pipe);
                }
            }
            Node::List(list) => rewrite(list),
            _ => {}
        }
    }
}

fn rewrite_pipe(pipe: &mut PipeNode) {
    for argument in pipe.commands.iter_mut().flat_map(|command| &mut command.args) {
        rewrite_expression(argument);
    }
}

fn rewrite_expression(expression: &mut Expr) {
    let pos = expression.pos();
    let (base, keys) = match expression {
        Expr::Pipe(_, pipe) => return rewrite_pipe(pipe),
        Expr::Field(_, keys) => (Expr::Dot(pos), keys),
        Expr::Variable(_, name, keys) if !keys.is_empty() => {
            (Expr::Variable(pos, name.clone(), Vec::new()), keys)
        }
        Expr::Chain(_, base, keys) => {
            rewrite_expression(base);
            (Expr::clone(base), keys)
        }
        _ => return,
    };
    let mut args = vec![Expr::Identifier(pos, READ.into()), base];
    args.extend(keys.iter().map(|key| Expr::String(pos, key.as_str().into())));
    let commands = vec![CommandNode { pos, args }];
    *expression = Expr::Pipe(pos, PipeNode { pos, decl: Vec::new(), commands, is_assign: false });
}
