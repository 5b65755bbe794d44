//! Environment variables and the `.env` file.

use std::collections::BTreeMap;
use std::path::Path;

use secrecy::{ExposeSecret, SecretString};

use super::{Document, FileError};

const BLANKS: [char; 2] = [' ', '\t'];

/// The process environment, with a `.env` file as the fallback. It never modifies the former.
#[derive(Debug, Default)]
pub(crate) struct Env {
    file: BTreeMap<String, SecretString>,
}

impl Env {
    pub(crate) fn load(path: &Path) -> Result<Self, FileError> {
        let Some(document) = Document::read_if_present(path)? else {
            return Ok(Self::default());
        };
        let text = document.text.replace("\r\n", "\n");
        let mut file = BTreeMap::new();
        let mut rest = text.trim_start();
        while !rest.is_empty() {
            if let Some(next_line) = skip_comment_line(rest) {
                rest = next_line.trim_start();
                continue;
            }
            let (name, value, next_line) = parse_assignment(rest).ok_or_else(|| {
                let line = text.matches('\n').count() - rest.matches('\n').count() + 1;
                FileError::InvalidEnvLine { path: path.to_owned(), line }
            })?;
            file.insert(name.to_owned(), value.into());
            rest = next_line.trim_start();
        }
        Ok(Self { file })
    }

    /// Returns the trimmed value of `name`. An empty variable counts as unset.
    pub(crate) fn get(&self, name: &str) -> Option<String> {
        let value = std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        value.as_deref().or_else(|| self.get_file_value(name)).map(|value| value.trim().to_owned())
    }

    pub(crate) fn get_secret(&self, name: &str) -> Option<SecretString> {
        self.get(name).map(SecretString::from)
    }

    pub(crate) fn contains(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    pub(crate) fn get_file_value(&self, name: &str) -> Option<&str> {
        self.file
            .get(name)
            .map(ExposeSecret::expose_secret)
            .filter(|value| !value.trim().is_empty())
    }

    /// Yields the value of `name`, then the file's value if the process environment overrides it.
    pub(crate) fn list_values(&self, name: &str) -> impl Iterator<Item = SecretString> {
        let value = self.get(name);
        let in_file = self.get_file_value(name).map(str::trim);
        let overridden = in_file.filter(|&in_file| value.as_deref() != Some(in_file));
        value.map(SecretString::from).into_iter().chain(overridden.map(SecretString::from))
    }

    pub(crate) fn list_file_names(&self) -> impl Iterator<Item = &str> {
        self.file.keys().map(String::as_str)
    }

    pub(crate) fn is_variable_name(text: &str) -> bool {
        text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    }
}

/// Parses `NAME=value` and also returns the text after its line. The dotenv crates expand `$name`,
/// which would corrupt a secret that contains `$`.
fn parse_assignment(text: &str) -> Option<(&str, String, &str)> {
    let (name, raw_value) = text.split_once('=')?;
    let name = name.trim_end_matches(BLANKS);
    let exported = name.strip_prefix("export").filter(|rest| rest.starts_with(BLANKS));
    let name = exported.unwrap_or(name).trim_start_matches(BLANKS);
    // Other programs that share the file have dots in their names.
    if !Env::is_variable_name(&name.replace('.', "_")) {
        return None;
    }
    let trimmed = raw_value.trim_start_matches(BLANKS);
    let (value, rest) = if let Some(quoted) = trimmed.strip_prefix('\'') {
        quoted.split_once('\'').map(|(value, rest)| (value.to_owned(), rest))?
    } else if let Some(quoted) = trimmed.strip_prefix('"') {
        parse_double_quoted(quoted)?
    } else if raw_value.starts_with(BLANKS) && trimmed.starts_with('#') {
        (String::new(), trimmed)
    } else {
        let end = trimmed.find([' ', '\t', '\r', '\n']).unwrap_or(trimmed.len());
        trimmed.split_at_checked(end).map(|(value, rest)| (value.to_owned(), rest))?
    };
    Some((name, value, skip_comment_line(rest)?))
}

/// Returns the unescaped value up to the closing quote, and the text after that quote.
fn parse_double_quoted(text: &str) -> Option<(String, &str)> {
    let mut value = String::new();
    let mut chars = text.chars();
    loop {
        match chars.next()? {
            '"' => return Some((value, chars.as_str())),
            '\\' => match chars.next()? {
                'n' => value.push('\n'),
                escaped @ ('\\' | '"' | '\'' | '$') => value.push(escaped),
                other => value.extend(['\\', other]),
            },
            other => value.push(other),
        }
    }
}

/// Returns the text after the first line, if that line is blank or a comment.
fn skip_comment_line(text: &str) -> Option<&str> {
    let (line, rest) = text.split_once('\n').unwrap_or((text, ""));
    line.trim_start().chars().next().is_none_or(|first| first == '#').then_some(rest)
}
