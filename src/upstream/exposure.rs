//! Finds a local server that is pointed at the gateway's own files. An agent that could read or
//! write them through that server would no longer be governed.

use std::path::{self, Component, Path, PathBuf};

use serde_json::Value;

use crate::config::{Env, Source};

/// Variables that tell a runtime where its code and scratch space are, not a server what to serve.
const RUNTIME_VARIABLES: [&str; 13] = [
    "APPDATA",
    "CLASSPATH",
    "HOME",
    "LOCALAPPDATA",
    "NODE_PATH",
    "PATH",
    "PWD",
    "PYTHONPATH",
    "TEMP",
    "TMP",
    "TMPDIR",
    "USERPROFILE",
    "VIRTUAL_ENV",
];
/// After `-c` or `-e`, these take source code, in which `.` and `/` are no paths.
const INTERPRETERS: [&str; 6] = ["bun", "deno", "node", "perl", "python", "ruby"];
/// An interpreter's options whose value is the next word, which is therefore not its script.
const INTERPRETER_VALUE_OPTIONS: [&str; 6] =
    ["--import", "--loader", "--require", "-W", "-X", "-r"];
/// The last words of options, variables and JSON keys whose value is a command line or a list of paths.
const WORD_LIST_SETTINGS: [&str; 14] = [
    "args",
    "arguments",
    "cmd",
    "command",
    "directories",
    "dirs",
    "exec",
    "flags",
    "options",
    "opts",
    "paths",
    "roots",
    "run",
    "stdio",
];
/// In a variable with one of these words in its name, `/` is an HTTP path prefix.
const HTTP_WORDS: [&str; 4] = ["API", "HTTP", "ROUTE", "URL"];
/// The keys of a mount that name a path inside the container.
const MOUNT_TARGETS: [&str; 3] = ["dst=", "destination=", "target="];
const MAX_NESTING: usize = 4;

/// Callers see this message too, so it holds no absolute path.
#[derive(Clone, Debug, thiserror::Error)]
#[error(
    "its {setting} gives it the gateway's {role}; move what it serves into a separate directory, such as ./files, and name that, or move the gateway's files (--config, GATEWAY_DATA_DIR); to allow this, set \"exposeGatewayFiles\": true"
)]
pub(crate) struct ExposedFile {
    setting: String,
    role: &'static str,
}

/// Checks one server's settings against the gateway's files.
pub(super) struct ExposureCheck<'a> {
    /// Each file's role and path, both where it is named and where a symlink leads.
    files: Vec<(&'static str, PathBuf)>,
    working_directory: &'a Path,
    home_directory: Option<PathBuf>,
}

impl<'a> ExposureCheck<'a> {
    /// `working_directory` and `home_directory` are the server's.
    pub(super) fn new(
        source: &Source,
        env: &Env,
        working_directory: &'a Path,
        home_directory: Option<PathBuf>,
    ) -> Self {
        let data_directory = source.get_data_directory(env);
        let named = [
            ("config", source.get_config_path().to_owned()),
            (".env file", source.get_env_path()),
            ("lockfile", source.get_lockfile_path()),
            ("store", data_directory.join("gateway.db")),
            ("store", data_directory.join("gateway.db-wal")),
            ("secret file", source.get_secret_path(env)),
        ];
        let mut files = Vec::new();
        for (role, path) in named {
            let path = path::absolute(&path).unwrap_or(path);
            // Write access to a symlink in a file's path gives control of the file.
            for ancestor in path.ancestors().filter(|ancestor| ancestor.is_symlink()) {
                let link = ancestor.parent().zip(ancestor.file_name());
                files.extend(link.map(|(parent, name)| (role, resolve_path(parent).join(name))));
            }
            files.push((role, resolve_path(&path)));
        }
        Self { files, working_directory, home_directory }
    }

    /// `words` is the command line, with the program first.
    pub(super) fn check_command(&self, words: &[&str]) -> Result<(), ExposedFile> {
        for (index, paths) in list_argument_paths(words, 0).iter().enumerate().skip(1) {
            self.check_paths(&format!("argument {index}"), paths)?;
        }
        Ok(())
    }

    pub(super) fn check_variable(&self, name: &str, value: &str) -> Result<(), ExposedFile> {
        let is_http_prefix = value == "/"
            && (name == "BASE_PATH" || name.split('_').any(|word| HTTP_WORDS.contains(&word)));
        if is_http_prefix || RUNTIME_VARIABLES.contains(&name) {
            return Ok(());
        }
        self.check_paths(&format!("`env.{name}`"), &list_paths(name, value, 0))
    }

    fn check_paths(&self, setting: &str, paths: &[String]) -> Result<(), ExposedFile> {
        for written in paths.iter().filter(|written| !written.is_empty()) {
            let path = self.expand_path(written);
            // The kernel applies `..` after following a symlink, and Node.js before.
            let resolved_paths = [resolve_path(&path), resolve_path(&normalize_path(&path))];
            for (role, file) in &self.files {
                if resolved_paths.iter().any(|resolved| file.starts_with(resolved)) {
                    let setting = setting.to_owned();
                    return Err(ExposedFile { setting, role });
                }
            }
        }
        Ok(())
    }

    /// The absolute path that the server, or a shell before it, would make of `written`.
    fn expand_path(&self, written: &str) -> PathBuf {
        let is_glob = written.ends_with("/*") || written.ends_with("/**");
        let written = if is_glob { written.trim_end_matches('*') } else { written };
        let path = Path::new(written);
        let strip_any = |names: &[&str]| names.iter().find_map(|name| path.strip_prefix(name).ok());
        let working_directory = resolve_path(self.working_directory);
        match (strip_any(&["~", "$HOME"]), &self.home_directory) {
            (Some(rest), Some(home)) => working_directory.join(home).join(rest),
            _ => working_directory.join(strip_any(&["$PWD", "$(pwd)", "`pwd`"]).unwrap_or(path)),
        }
    }
}

/// For each of `words`, the paths that it may name.
fn list_argument_paths(words: &[&str], depth: usize) -> Vec<Vec<String>> {
    let mut paths = Vec::new();
    let mut previous = "";
    // Whether the next option is an interpreter's, and not its script's.
    let mut runs_interpreter = false;
    for &word in words {
        let is_code = matches!(previous, "-c" | "-e" | "--eval" | "eval") && runs_interpreter;
        let is_volume = matches!(previous, "-v" | "--volume") || word.starts_with("--volume=");
        // In a shell script, `.` as a command reads the file that follows it.
        let starts_command = previous.ends_with(['&', '|', ';']) || previous.is_empty();
        let is_source_command = word == "." && starts_command && words.len() > 1 && depth > 0;
        let is_option = previous.starts_with('-') || previous.eq_ignore_ascii_case("/c");
        let option = if is_option && !previous.contains('=') { previous } else { "" };
        paths.push(if is_code || is_source_command {
            Vec::new()
        } else if is_volume {
            list_paths(option, get_volume_source(word), depth)
        } else {
            list_paths(option, word, depth)
        });
        let is_operand = !word.starts_with('-')
            && word != "eval"
            && !INTERPRETER_VALUE_OPTIONS.contains(&previous);
        runs_interpreter &= !is_operand && !word.starts_with("-m");
        let program = Path::new(word).file_name().unwrap_or_default().to_string_lossy();
        runs_interpreter |= INTERPRETERS.iter().any(|name| {
            program.strip_prefix(name).is_some_and(|version| !version.contains(char::is_alphabetic))
        });
        previous = word;
    }
    paths
}

/// `DIR` of `DIR:/target:ro`, where `DIR` may start with a drive letter.
fn get_volume_source(volume: &str) -> &str {
    let separator = volume.match_indices(':').find(|&(index, _)| !(cfg!(windows) && index == 1));
    separator.and_then(|(index, _)| volume.get(..index)).unwrap_or(volume)
}

/// `text` itself, and each part of it that may be a path: an option's value, an item of a list, a
/// `file:` URL, a string in JSON, or a word of a nested command line. `setting` is the option,
/// variable or JSON key that takes `text`, or is empty.
fn list_paths(setting: &str, text: &str, depth: usize) -> Vec<String> {
    let mut paths = vec![text.to_owned()];
    if depth == MAX_NESTING {
        return paths;
    }

    if let Ok(json @ (Value::Array(_) | Value::Object(_))) = serde_json::from_str(text) {
        let strings = list_strings(setting, &json).into_iter();
        paths.extend(strings.flat_map(|(key, item)| list_paths(key, item, depth + 1)));
        return paths;
    }
    let word_list = [Some((setting, text)), text.split_once('=')]
        .into_iter()
        .flatten()
        .find(|(name, value)| takes_word_list(name) && value.contains(char::is_whitespace));
    if let Some((_, line)) = word_list {
        let words = shlex::split(line)
            .unwrap_or_else(|| line.split_whitespace().map(str::to_owned).collect());
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        paths.extend(list_argument_paths(&words, depth + 1).into_iter().flatten());
    }
    let items = text.split([',', ';']).map(str::trim);
    for item in items.filter(|item| !MOUNT_TARGETS.iter().any(|key| item.starts_with(key))) {
        let suffixes = item.match_indices('=').filter_map(|(index, _)| item.get(index + 1..));
        for value in suffixes.chain([item]) {
            paths.extend(list_value_paths(value));
        }
    }
    paths
}

/// Whether whitespace separates words in the value of `setting`. In any other value it may be prose.
fn takes_word_list(setting: &str) -> bool {
    // A shell's `-c` may end a group of short options, as in `-lc`.
    let is_shell_option = setting.eq_ignore_ascii_case("/c")
        || setting.strip_prefix('-').is_some_and(|letters| {
            letters.ends_with('c') && letters.bytes().all(|byte| byte.is_ascii_alphabetic())
        });
    let last_word = setting.rsplit(['-', '_']).next().unwrap_or(setting);
    is_shell_option || WORD_LIST_SETTINGS.iter().any(|word| word.eq_ignore_ascii_case(last_word))
}

/// The paths in one value, which may be a URL, a `:`-separated list, or attached to a short option.
fn list_value_paths(value: &str) -> Vec<String> {
    if let Some((scheme, rest)) = value.split_once("://") {
        let rest = rest.split(['?', '#']).next().unwrap_or(rest);
        let path = percent_encoding::percent_decode_str(rest).decode_utf8_lossy();
        return match scheme {
            "file" => vec![path.trim_prefix("localhost").to_owned()],
            // `sqlite:///gateway.db` is relative for some drivers, and absolute for others.
            "sqlite" => vec![path.trim_prefix('/').to_owned(), path.into_owned()],
            _ => Vec::new(),
        };
    }
    let mut paths = vec![value.to_owned()];
    match value.as_bytes() {
        [b'-', b'v', b'/' | b'.' | b'~', ..] => {
            paths.extend(value.get(2..).map(get_volume_source).map(str::to_owned));
        }
        [b'-', _, b'/' | b'.' | b'~', ..] => paths.extend(value.get(2..).map(str::to_owned)),
        _ => paths.extend(value.split(':').map(str::to_owned)),
    }
    paths
}

/// Each string in `json`, after the nearest key above it, or `key` if there is none.
fn list_strings<'j>(key: &'j str, json: &'j Value) -> Vec<(&'j str, &'j str)> {
    match json {
        Value::String(text) => vec![(key, text)],
        Value::Array(items) => items.iter().flat_map(|item| list_strings(key, item)).collect(),
        Value::Object(members) => {
            members.iter().flat_map(|(key, member)| list_strings(key, member)).collect()
        }
        _ => Vec::new(),
    }
}

/// Follows the symlinks in as much of `path` as exists.
fn resolve_path(path: &Path) -> PathBuf {
    let resolved = path.ancestors().find_map(|ancestor| {
        Some(ancestor.canonicalize().ok()?.join(path.strip_prefix(ancestor).ok()?))
    });
    normalize_path(resolved.as_deref().unwrap_or(path))
}

/// Applies `..` without reading the file system.
fn normalize_path(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            normalized.pop();
        } else {
            normalized.push(component);
        }
    }
    normalized
}
