//! Moves the secrets of an imported server to variables, and replaces them with placeholders whose
//! values are scrubbed from results.

use std::path::{MAIN_SEPARATOR_STR, Path};

use serde_json::{Map, Value};

use super::detect::{SecretMatch, find_placeholders, find_secrets, has_overlap};
use super::env_file::Variable;
use crate::config::{Env, is_secret_name};

/// The gateway reads the variables with these prefixes, so a server's variables need other names.
const RESERVED_PREFIXES: [&str; 6] =
    ["GATEWAY_", "DATABASE_", "POSTGRES_URL", "STRIPE_SECRET_KEY", "SEARCH_", "VERCEL_"];

#[derive(Clone)]
pub(super) struct SecretExtractor<'a> {
    env: &'a Env,
    workspace_directory: &'a str,
    /// The ids of the editor's `inputs` that it masks as passwords.
    password_inputs: &'a [String],
    pub(super) secrets: Vec<Variable>,
    /// The variables that replace `${input:…}` placeholders. The user must set them.
    pub(super) input_variables: Vec<String>,
}

impl<'a> SecretExtractor<'a> {
    pub(super) fn new(
        env: &'a Env,
        workspace_directory: &'a str,
        password_inputs: &'a [String],
    ) -> Self {
        Self {
            env,
            workspace_directory,
            password_inputs,
            secrets: Vec::new(),
            input_variables: Vec::new(),
        }
    }

    pub(super) fn extract_from_server(&mut self, server: &str, entry: &mut Map<String, Value>) {
        for (key, value) in entry {
            match value {
                Value::Object(members) => {
                    members.retain(|_, member| !member.is_null());
                    for (name, member) in members {
                        self.extract_from_value(server, name, member);
                    }
                }
                Value::Array(arguments) => {
                    arguments.retain(|argument| !argument.is_null());
                    self.extract_from_arguments(server, arguments);
                }
                scalar => self.extract_from_value(server, key, scalar),
            }
        }
    }

    /// An argument that follows a flag is treated as the value of that flag.
    fn extract_from_arguments(&mut self, server: &str, arguments: &mut [Value]) {
        let mut previous_flag = String::new();
        for argument in arguments {
            match argument.as_str() {
                Some(flag) if flag.starts_with('-') && !flag.contains('=') => {
                    previous_flag = flag.to_owned();
                    self.extract_from_value(server, "", argument);
                }
                _ => {
                    self.extract_from_value(server, &previous_flag, argument);
                    previous_flag.clear();
                }
            }
        }
    }

    fn extract_from_value(&mut self, server: &str, name: &str, value: &mut Value) {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let text = self.replace_editor_placeholders(&text);
        let text = self.extract_defaults(name, text);
        let prefix = to_variable_name(server);
        let mut template = String::new();
        let mut copied_until = 0;
        for SecretMatch { name, span, value: secret } in find_secrets(name, &text) {
            let mut variable = to_variable_name(name);
            if !variable.starts_with(&prefix) {
                variable = format!("{prefix}_{variable}");
            }
            template.extend(text.get(copied_until..span.start));
            template.push_str(&self.add_secret(variable, secret, Env::get));
            copied_until = span.end;
        }
        template.extend(text.get(copied_until..));
        *value = template.into();
    }

    /// Replaces `${NAME:-secret}` with `${NAME}`, which the environment can still override.
    fn extract_defaults(&mut self, name: &str, mut text: String) -> String {
        for span in find_placeholders(&text).into_iter().rev() {
            let Some((variable, default)) = text.get(span.clone()).and_then(parse_default) else {
                continue;
            };
            let mut expanded = text.clone();
            expanded.replace_range(span.clone(), default);
            let default_span = span.start..span.start + default.len();
            let is_secret_in_context = find_secrets(name, &expanded)
                .iter()
                .any(|secret| has_overlap(&secret.span, &default_span));
            if is_secret_in_context || !find_secrets(variable, default).is_empty() {
                let get_file_value =
                    |env: &Env, name: &str| env.get_file_value(name).map(str::to_owned);
                let placeholder =
                    self.add_secret(variable.to_owned(), default.trim(), get_file_value);
                text.replace_range(span, &placeholder);
            }
        }
        text
    }

    fn replace_editor_placeholders(&mut self, text: &str) -> String {
        let home = self.env.get("HOME").or_else(|| self.env.get("USERPROFILE"));
        let basename = Path::new(self.workspace_directory).file_name().unwrap_or_default();
        let mut text = text
            .replace("${workspaceFolder}", self.workspace_directory)
            .replace("${workspaceRoot}", self.workspace_directory)
            .replace("${workspaceFolderBasename}", &basename.to_string_lossy())
            .replace("${pathSeparator}", MAIN_SEPARATOR_STR)
            .replace("${/}", MAIN_SEPARATOR_STR)
            .replace("${userHome}", home.as_deref().unwrap_or("${HOME}"));
        while let Some((_, rest)) = text.split_once("${input:")
            && let Some((id, _)) = rest.split_once('}')
        {
            let variable = prefix_if_reserved(to_variable_name(id));
            let is_password = self.password_inputs.iter().any(|password| password == id);
            let placeholder = format_placeholder(&variable, is_password);
            text = text.replace(&format!("${{input:{id}}}"), &placeholder);
            if !self.input_variables.contains(&variable) {
                self.input_variables.push(variable);
            }
        }
        text
    }

    /// Assigns `secret` to `variable` and returns its placeholder. Appends `_2` to the name while an
    /// extracted secret or `get_current_value` has a different value for it.
    fn add_secret(
        &mut self,
        variable: String,
        secret: &str,
        get_current_value: impl Fn(&Env, &str) -> Option<String>,
    ) -> String {
        let mut name = prefix_if_reserved(variable);
        loop {
            if let Some(extracted) = self.secrets.iter().find(|extracted| extracted.name == name) {
                if extracted.value == secret {
                    break;
                }
            } else if get_current_value(self.env, &name).is_none_or(|value| value == secret) {
                self.secrets.push(Variable { name: name.clone(), value: secret.to_owned() });
                break;
            }
            name.push_str("_2");
        }
        format_placeholder(&name, true)
    }
}

/// Returns the variable and the default of `${NAME:-default}` or `${env:NAME:-default}`.
fn parse_default(placeholder: &str) -> Option<(&str, &str)> {
    let content = placeholder.strip_prefix("${")?.strip_suffix('}')?;
    let (variable, default) = content.trim_prefix("env:").split_once(":-")?;
    Env::is_variable_name(variable).then_some((variable, default))
}

/// Adds the `secret:` marker unless the name of `variable` already identifies it as a secret.
fn format_placeholder(variable: &str, is_secret: bool) -> String {
    let marker = if is_secret && !is_secret_name(variable) { "secret:" } else { "" };
    format!("${{{marker}{variable}}}")
}

fn prefix_if_reserved(variable: String) -> String {
    let is_reserved = RESERVED_PREFIXES.iter().any(|prefix| variable.starts_with(prefix));
    if is_reserved { format!("MCP_{variable}") } else { variable }
}

fn to_variable_name(text: &str) -> String {
    let words: Vec<_> =
        text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let name = words.join("_").to_ascii_uppercase();
    if Env::is_variable_name(&name) { name } else { format!("MCP_{name}") }
}
