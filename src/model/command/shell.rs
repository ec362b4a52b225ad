//! Finds the commands in the script that a shell is given with `-c`. Nothing is expanded but its arguments.

use std::iter::Peekable;
use std::str::Chars;

use super::is_file_name;

/// The words that may stand before a command.
const LEADING: [&str; 10] = ["if", "then", "elif", "else", "while", "until", "do", "!", "{", "time"];
/// The words that start something other than a program.
const NO_PROGRAM: [&str; 13] =
    ["for", "case", "esac", "fi", "done", "}", "function", "set", "export", "local", "exit", ".", "source"];
/// A longer argument of `cd` is not followed.
const MAX_FOLDER: usize = 300;

/// The commands that a shell with these arguments runs.
pub fn started_with(mut arguments: &[&str]) -> Vec<Vec<String>> {
    let mut has_script = false;
    while let Some((option, rest)) = arguments.split_first().filter(|(word, _)| word.starts_with(['-', '+']))
    {
        let is_short = !option.starts_with("--");
        has_script |= is_short && option.contains('c');
        let has_value = is_short && option.ends_with(['o', 'O']);
        arguments = rest.get(usize::from(has_value)..).unwrap_or_default();
    }
    let Some((script, parameters)) = arguments.split_first().filter(|_| has_script) else {
        return Vec::new();
    };
    let mut commands = commands_in(script);
    // A script ends by running its arguments. Filling them in only there keeps the result small.
    let is_parameter = |word: &String| matches!(word.as_str(), "$0" | "$@" | "${@}" | "$*");
    if let Some(command) = commands.iter_mut().rfind(|command| command.iter().any(is_parameter))
        && let Some(position) = command.iter().position(is_parameter)
    {
        let skipped = usize::from(command[position] != "$0");
        command.splice(position.., parameters.iter().skip(skipped).map(|word| (*word).to_owned()));
    }
    commands
}

/// The commands of a script, with their paths relative to the folder in which it starts.
fn commands_in(script: &str) -> Vec<Vec<String>> {
    // Such a script may choose among programs for several machines.
    let asks_for_machine = script.contains("uname");
    let mut open_branches = 0_usize;
    let mut folder = String::new();
    let mut commands = Vec::new();
    for mut words in Lexer::statements(script) {
        let leading = words.iter().take_while(|word| LEADING.contains(&word.as_str()) || word.contains('='));
        let leading = leading.count();
        for word in words.iter().take(leading + 1) {
            match word.as_str() {
                "if" | "case" => open_branches += 1,
                "fi" | "esac" => open_branches = open_branches.saturating_sub(1),
                _ => {}
            }
        }
        words.drain(..leading);
        match &words[..] {
            [] => continue,
            _ if asks_for_machine && open_branches > 0 => continue,
            [first, ..] if NO_PROGRAM.contains(&first.as_str()) => continue,
            [first, .., target] if first == "cd" => {
                folder =
                    if target.starts_with('/') { format!("{target}/") } else { format!("{folder}{target}/") };
                if folder.len() > MAX_FOLDER {
                    "$PWD/".clone_into(&mut folder);
                }
                continue;
            }
            _ => {}
        }
        for word in &mut words {
            if word.contains('/') && !word.starts_with('/') && is_file_name(word) {
                word.insert_str(0, &folder);
            }
        }
        commands.push(words);
    }
    commands
}

/// Splits a script into statements, and those into words without their quotes.
struct Lexer<'a> {
    rest: Peekable<Chars<'a>>,
    statements: Vec<Vec<String>>,
    words: Vec<String>,
    word: Option<String>,
    next_word: Role,
    /// The end marks of the here-documents that start after this line.
    end_marks: Vec<String>,
    /// Whether the patterns of a `case` are being read.
    in_patterns: bool,
}

/// What a word is for.
#[derive(Clone, Copy)]
enum Role {
    Argument,
    /// The file of a redirection.
    File,
    EndMark,
}

impl<'a> Lexer<'a> {
    fn statements(script: &'a str) -> Vec<Vec<String>> {
        let mut lexer = Self {
            rest: script.chars().peekable(),
            statements: Vec::new(),
            words: Vec::new(),
            word: None,
            next_word: Role::Argument,
            end_marks: Vec::new(),
            in_patterns: false,
        };
        while let Some(character) = lexer.rest.next() {
            lexer.read(character);
        }
        lexer.end_statement();
        lexer.statements
    }

    fn read(&mut self, character: char) {
        match character {
            '\\' => {
                if let Some(escaped) = self.rest.next().filter(|escaped| *escaped != '\n') {
                    self.push(escaped);
                }
            }
            '\'' | '"' => self.quoted(character),
            '`' => self.skip_nested('`', '`'),
            '(' if self.word.is_some() => self.skip_nested('(', ')'),
            '{' if self.word.as_ref().is_some_and(|word| word.ends_with('$')) => {
                let name = String::from_iter(self.rest.by_ref().take_while(|next| *next != '}'));
                self.word.get_or_insert_default().push_str(&format!("{{{name}}}"));
            }
            '#' if self.word.is_none() => while self.rest.next_if(|next| *next != '\n').is_some() {},
            '<' | '>' => self.redirection(character),
            '\n' => {
                self.end_statement();
                self.skip_here_documents();
            }
            ';' | '&' | '|' | '(' | ')' => {
                self.end_statement();
                if character == ')' {
                    self.in_patterns = false;
                } else if character == ';' && self.rest.next_if_eq(&';').is_some() {
                    self.in_patterns = true;
                }
            }
            _ if character.is_whitespace() => self.end_word(),
            _ => self.push(character),
        }
    }

    fn push(&mut self, character: char) {
        self.word.get_or_insert_default().push(character);
    }

    fn quoted(&mut self, quote: char) {
        self.word.get_or_insert_default();
        while let Some(character) = self.rest.next().filter(|character| *character != quote) {
            let is_expanded = quote == '"';
            if is_expanded && character == '\\' {
                let escaped = self.rest.next().unwrap_or(character);
                self.push(escaped);
            } else if is_expanded && character == '$' && self.rest.next_if_eq(&'(').is_some() {
                self.skip_nested('(', ')');
            } else {
                self.push(character);
            }
        }
    }

    /// Passes over a substitution or an array. A `$` takes its place, so that the word is no program's name.
    fn skip_nested(&mut self, open: char, close: char) {
        self.push('$');
        let mut depth = 1_usize;
        let mut quote = None;
        while depth > 0
            && let Some(character) = self.rest.next()
        {
            match character {
                '\\' if quote != Some('\'') => _ = self.rest.next(),
                _ if quote.is_some() => quote = quote.filter(|quote| *quote != character),
                '\'' | '"' => quote = Some(character),
                _ if character == close => depth -= 1,
                _ if character == open => depth += 1,
                _ => {}
            }
        }
    }

    fn redirection(&mut self, first: char) {
        // A number before it is a file descriptor.
        self.word.take_if(|word| word.bytes().all(|digit| digit.is_ascii_digit()));
        self.end_word();
        let mut operator = String::from(first);
        while let Some(next) = self.rest.next_if(|next| "<>&|".contains(*next)) {
            operator.push(next);
        }
        self.next_word = Role::File;
        if operator == "<<" {
            self.rest.next_if_eq(&'-');
            self.next_word = Role::EndMark;
        }
    }

    fn skip_here_documents(&mut self) {
        for end_mark in std::mem::take(&mut self.end_marks) {
            while self.rest.peek().is_some() {
                let line = String::from_iter(self.rest.by_ref().take_while(|next| *next != '\n'));
                if line.trim() == end_mark {
                    break;
                }
            }
        }
    }

    fn end_word(&mut self) {
        let Some(word) = self.word.take() else { return };
        match std::mem::replace(&mut self.next_word, Role::Argument) {
            Role::File => {}
            Role::EndMark => self.end_marks.push(word),
            Role::Argument if self.in_patterns && word != "esac" => {}
            Role::Argument => {
                self.in_patterns =
                    word == "in" && self.words.iter().rev().nth(1).is_some_and(|word| word == "case");
                self.words.push(word);
            }
        }
    }

    fn end_statement(&mut self) {
        self.end_word();
        self.next_word = Role::Argument;
        if !self.words.is_empty() {
            self.statements.push(std::mem::take(&mut self.words));
        }
    }
}
