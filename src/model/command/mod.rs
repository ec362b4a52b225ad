//! What a container runs, and which programs that starts in turn.

mod shell;

use serde::{Deserialize, Serialize};

/// How many interpreters, shells and launchers are followed.
pub const MAX_DEPTH: usize = 6;

const SHELLS: [&str; 6] = ["sh", "bash", "ash", "dash", "ksh", "zsh"];

/// A program that runs one of its arguments.
struct Launcher {
    names: &'static [&'static str],
    /// Its options that take the next word as their value.
    valued: &'static [&'static str],
    /// How many plain arguments come before the program, such as a user's name.
    operands: usize,
}

const LAUNCHERS: [Launcher; 10] = [
    Launcher { names: &["catatonit", "nohup", "setsid", "busybox"], valued: &[], operands: 0 },
    Launcher { names: &["exec"], valued: &["-a"], operands: 0 },
    Launcher { names: &["env"], valued: &["-u", "--unset", "-C", "--chdir"], operands: 0 },
    Launcher { names: &["tini", "tini-static"], valued: &["-p", "-e"], operands: 0 },
    Launcher { names: &["dumb-init"], valued: &["-r", "--rewrite"], operands: 0 },
    Launcher { names: &["nice"], valued: &["-n", "--adjustment"], operands: 0 },
    Launcher { names: &["ionice"], valued: &["-c", "--class", "-n", "--classdata"], operands: 0 },
    Launcher { names: &["stdbuf"], valued: &["-i", "-o", "-e"], operands: 0 },
    Launcher { names: &["gosu", "su-exec", "taskset"], valued: &[], operands: 1 },
    Launcher { names: &["timeout"], valued: &["-s", "--signal", "-k", "--kill-after"], operands: 1 },
];

/// A container's `command` or `args`, or one of its exec probes or hooks.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ContainerCommand {
    /// A program and its arguments.
    pub words: Vec<String>,
    /// Whether the words come after the image's entrypoint. If there are none, the image's own command does.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub after_entrypoint: bool,
    /// The container's working folder, if it is not the image's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub folder: Option<String>,
    /// Whether the words are still as the manifest has them, so that they may hold a secret.
    #[serde(skip)]
    pub is_verbatim: bool,
}

impl ContainerCommand {
    /// Commands that start the same programs, and hold nothing but their names. A word of which only the
    /// image can tell whether it is a program stays if it is a path, or is `public_name`.
    pub fn without_secrets(&self, public_name: &str) -> Vec<Self> {
        if !self.is_verbatim || self.words.is_empty() {
            return vec![Self { is_verbatim: false, ..self.clone() }];
        }
        let words = Vec::from_iter(self.words.iter().map(String::as_str));
        let reduced = match self.after_entrypoint {
            true => programs_in_arguments(&words, public_name),
            false => programs(&words, public_name, 0),
        };
        let command = |words| Self {
            words,
            after_entrypoint: self.after_entrypoint,
            folder: self.folder.clone(),
            is_verbatim: false,
        };
        reduced.into_iter().map(command).collect()
    }
}

/// The commands that a shell or a launcher starts. `None` if the first word is neither.
pub fn started_by(words: &[&str]) -> Option<Vec<Vec<String>>> {
    let (program, arguments) = words.split_first()?;
    let name = program.rsplit('/').next()?;
    if SHELLS.contains(&name) {
        return Some(shell::started_with(arguments));
    }
    let launcher = LAUNCHERS.iter().find(|launcher| launcher.names.contains(&name))?;
    let mut operands = launcher.operands;
    let mut rest = arguments;
    while let Some((word, after)) = rest.split_first() {
        if launcher.valued.contains(word) {
            rest = after.get(1..).unwrap_or_default();
        } else if word.starts_with('-') || word.contains('=') {
            rest = after;
        } else if operands > 0 {
            operands -= 1;
            rest = after;
        } else {
            return Some(vec![rest.iter().map(|word| (*word).to_owned()).collect()]);
        }
    }
    Some(Vec::new())
}

/// Reduces a command to the programs that it starts. A program may be a script that runs its first argument,
/// so each result is a chain of programs.
fn programs(words: &[&str], public_name: &str, depth: usize) -> Vec<Vec<String>> {
    let Some((program, arguments)) = words.split_first() else { return Vec::new() };
    if depth == MAX_DEPTH || !is_file_name(program) {
        return Vec::new();
    }
    let mut chains = vec![vec![(*program).to_owned()]];
    if let Some(started) = started_by(words) {
        for command in started {
            chains.extend(programs(&borrowed(&command), public_name, depth + 1));
        }
    } else if starts_with_a_program(arguments, public_name) {
        for chain in programs(arguments, public_name, depth + 1) {
            chains.push([vec![(*program).to_owned()], chain].concat());
        }
    }
    chains
}

/// Like [`programs`], for the arguments of an entrypoint that is not known. That may be a launcher or a shell.
fn programs_in_arguments(words: &[&str], public_name: &str) -> Vec<Vec<String>> {
    let in_script = |arguments: &[&str]| {
        let mut chains = Vec::new();
        for command in shell::started_with(arguments) {
            let command = borrowed(&command);
            if starts_with_a_program(&command, public_name) {
                chains.extend(programs(&command, public_name, 1));
            }
        }
        chains
    };
    match words {
        ["--", rest @ ..] | rest if starts_with_a_program(rest, public_name) => {
            programs(rest, public_name, 0)
        }
        [option, ..] if option.starts_with('-') => {
            in_script(words).iter().map(|chain| vec!["-c".to_owned(), chain.join(" ")]).collect()
        }
        _ => in_script(&[&["-c"][..], words].concat()),
    }
}

/// Whether the first of some arguments is plainly a program or a file, and no secret.
fn starts_with_a_program(words: &[&str], public_name: &str) -> bool {
    let Some(word) = words.first().filter(|word| is_file_name(word)) else { return false };
    // A key in Base64 may start with a slash too, but hardly with a folder that has no capital.
    let is_absolute = word.strip_prefix('/').is_some_and(|path| {
        !path.split('/').next().unwrap_or_default().contains(|letter: char| letter.is_ascii_uppercase())
    });
    let is_relative = word.starts_with("./") || word.starts_with("../");
    is_absolute || is_relative || *word == public_name || started_by(&[*word]).is_some()
}

/// Whether a word has only the characters that programs have in their paths.
fn is_file_name(word: &str) -> bool {
    (1..=300).contains(&word.len())
        && !word.starts_with('-')
        && word.chars().all(|letter| letter.is_alphanumeric() || "/._-+".contains(letter))
}

pub fn borrowed(words: &[String]) -> Vec<&str> {
    words.iter().map(String::as_str).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(words: &[&str], after_entrypoint: bool) -> String {
        let words = words.iter().map(|word| (*word).to_owned()).collect();
        let command = ContainerCommand { words, after_entrypoint, folder: None, is_verbatim: true };
        Vec::from_iter(command.without_secrets("web").iter().map(|kept| kept.words.join(" "))).join(", ")
    }

    #[test]
    fn a_command_is_reduced_to_its_programs() {
        for (words, expected) in [
            (&["app", "secret"][..], "app"),
            (&["/start.sh", "/app", "--key", "secret"], "/start.sh, /start.sh /app"),
            (&["/start.sh", "/SecreT/0a"], "/start.sh"),
            (&["env", "-u", "secret", "KEY=secret", "nice", "-n", "10", "app"], "env, nice, app"),
            (&["gosu", "secret", "app"], "gosu, app"),
            (&["bash", "-euo", "pipefail", "-c", "--", "KEY='a secret' exec \"/app\""], "bash, exec, /app"),
            (&["sh", "-c", "a 'x;secret' \"y|secret\" z\\;secret 2>&1 # b; secret"], "sh, a"),
            (&["sh", "-c", "a <<-'END' >f\nsecret\n\tEND\nb \\\n secret"], "sh, a, b"),
            (&["sh", "-c", "K=$(a; b)secret; L=(x secret); c `d;`secret"], "sh, c"),
            (&["sh", "-c", "case $K in\nsecret|secret) a;;\nsecret) b;; esac; c"], "sh, a, b, c"),
            (&["sh", "-c", "for k in secret; do a; done; if b; then (c); fi"], "sh, a, b, c"),
            (&["sh", "-c", "cd /opt && cd app && ./run"], "sh, /opt/app/./run"),
            (&["sh", "-c", "exec \"$@\"", "secret", "app", "secret"], "sh, exec, app"),
            (&["sh", "-c", "if [ $(uname -m) = x86_64 ]; then a; else b; fi; c"], "sh, c"),
        ] {
            assert_eq!(kept(words, false), expected, "{words:?}");
        }
    }

    #[test]
    fn of_arguments_only_what_is_plainly_a_program_is_kept() {
        for (words, expected) in [
            (&["secret"][..], ""),
            (&["-c", "secret"], ""),
            (&["web", "secret"], "web"),
            (&["--", "/app", "secret"], "/app"),
            (&["-c", "/app secret"], "-c /app"),
            (&["secret; exec app secret"], "exec, app"),
        ] {
            assert_eq!(kept(words, true), expected, "{words:?}");
        }
    }
}
