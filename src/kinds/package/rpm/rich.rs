//! Reads rich dependencies, such as `(a >= 1 with a < 2)`.

use crate::kinds::package::records::{Expr, Relation, Sense};

const MAX_DEPTH: usize = 32;

/// Reads a plain or rich dependency. What cannot be read becomes a name that nothing provides.
pub fn parse(text: &str) -> Expr {
    let mut rest = text;
    operand(&mut rest, 0).filter(|_| rest.trim().is_empty()).unwrap_or_else(|| Expr::One(Relation::any(text)))
}

/// Takes one relation, or one expression in brackets, from the start of `rest`. `None` if it is malformed
/// or nested too deep.
fn operand(rest: &mut &str, depth: usize) -> Option<Expr> {
    let Some(inner) = rest.trim_start().strip_prefix('(') else { return relation(rest).map(Expr::One) };
    *rest = inner;
    let mut parts = Vec::new();
    let mut operator = None;
    loop {
        parts.push((depth < MAX_DEPTH).then(|| operand(rest, depth + 1))??);
        if let Some(after) = rest.trim_start().strip_prefix(')') {
            *rest = after;
            break;
        }
        let next = rest.trim_start();
        *rest = next.trim_start_matches(|character: char| character.is_ascii_alphabetic());
        // One pair of brackets has one operator. Only `and`, `or` and `with` may repeat, and `else` may come
        // once after `if` or `unless`.
        match (operator, next.strip_suffix(*rest)?) {
            (None, first) => operator = Some(first),
            (Some("if" | "unless"), "else") if parts.len() == 2 => {}
            (Some(first @ ("and" | "or" | "with")), later) if first == later => {}
            _ => return None,
        }
    }
    match operator {
        None => parts.pop(),
        Some("and") => Some(Expr::And(parts)),
        Some("or") => Some(Expr::Or(parts)),
        Some("with") => Some(Expr::With(parts)),
        Some("without") => Some(Expr::Without(parts)),
        Some("if") => Some(Expr::If(parts)),
        Some("unless") => Some(Expr::Unless(parts)),
        Some(_) => None,
    }
}

/// Takes a name, with a comparison and a version if they follow, from the start of `rest`.
fn relation(rest: &mut &str) -> Option<Relation> {
    let name = word(rest)?.to_owned();
    let next = rest.trim_start();
    let after = next.trim_start_matches(['<', '=', '>']);
    let Some(sense) = Sense::parse(next.strip_suffix(after)?) else { return Some(Relation::any(name)) };
    *rest = after;
    Some(Relation { name, range: Some((sense, word(rest)?.into())) })
}

/// Takes a name or a version from the start of `rest`. A name may hold brackets of its own, as `perl(Carp)`
/// does.
fn word<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let text = rest.trim_start();
    let mut open = 0;
    let end = text.find(|character: char| {
        open += i32::from(character == '(') - i32::from(character == ')');
        open < 0 || character.is_whitespace()
    });
    let (word, after) = text.split_at(end.unwrap_or(text.len()));
    *rest = after;
    (!word.is_empty()).then_some(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn operators_nest_and_names_keep_their_brackets() {
        let read = parse("((perl(A::B) >= 1:2 with perl(A::B) < 3) if (x or y or lib.so()(64bit)) else z)");
        let expected = "((perl(A::B) (>= 1:2) with perl(A::B) (< 3)) if (x or y or lib.so()(64bit)) else z)";
        assert_eq!(read.to_string(), expected);
    }

    #[test]
    fn nonsense_is_a_name_that_nothing_provides() {
        for text in ["(a or", "(a or b and c)", "(a else b)", "()", "(a >= )", &"(".repeat(100_000)] {
            assert_eq!(parse(text), Expr::One(Relation::any(text)));
        }
    }
}
