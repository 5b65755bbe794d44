//! Recognizes secrets by their shape. It compiles no regular expression, since a cold start's first
//! call runs it.

use std::net::Ipv4Addr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use percent_encoding::percent_decode_str;

use crate::config::is_secret_key;

const SCHEMES: [&str; 6] = ["bearer", "basic", "token", "apikey", "api-key", "bot"];
/// What the tokens of well-known issuers start with.
const TOKEN_PREFIXES: [&str; 19] = [
    "AIza",
    "AKIA",
    "ASIA",
    "eyJ",
    "gho_",
    "ghp_",
    "ghr_",
    "ghs_",
    "ghu_",
    "github_pat_",
    "glpat-",
    "npm_",
    "rk_live_",
    "sk-",
    "sk_live_",
    "sk_test_",
    "whsec_",
    "xoxb-",
    "xoxp-",
];
const MIN_TOKEN_BYTES: usize = 16;
/// The last words of names whose values look random and are public.
const IDENTIFIER_WORDS: [&str; 23] = [
    "account",
    "address",
    "branch",
    "bucket",
    "commit",
    "database",
    "db",
    "digest",
    "dir",
    "domain",
    "folder",
    "host",
    "id",
    "ids",
    "model",
    "name",
    "org",
    "path",
    "project",
    "sha",
    "tenant",
    "user",
    "workspace",
];
/// What precedes the `:` of a package specifier, as in `npm:pkg@tag`.
const PACKAGE_SOURCES: [&str; 6] = ["github", "gitlab", "jsr", "npm", "pkg", "pypi"];
/// What follows the `@` of a package specifier, besides a version.
const PACKAGE_TAGS: [&str; 8] =
    ["HEAD", "alpha", "beta", "canary", "latest", "main", "master", "next"];

/// Whether `value` is a file's path, as in `GOOGLE_APPLICATION_CREDENTIALS=/etc/key.json`.
pub(super) fn is_path(value: &str) -> bool {
    match value.as_bytes() {
        [b'~' | b'.', b'/' | b'\\', ..] | [b'.', b'.', b'/' | b'\\', ..] => true,
        [drive, b':', b'/' | b'\\', ..] => drive.is_ascii_alphabetic(),
        // Base64 may also start with a slash.
        [b'/', ..] => {
            value.get(1..).and_then(|rest| rest.split_once('/')).is_some_and(|(top, _)| {
                matches!(top, "Users" | "Volumes" | "Library")
                    || (top.len() >= 3 && top.bytes().all(|byte| byte.is_ascii_lowercase()))
            })
        }
        _ => false,
    }
}

/// Whether all of `value`, of the variable `name`, looks like a generated key.
pub(super) fn is_token(name: &str, value: &str) -> bool {
    let credential = strip_scheme(value);
    let is_one_word = credential.chars().all(|c| is_token_char(c) || "/:".contains(c));
    value.contains("PRIVATE KEY-----")
        || (!is_identifier_name(name)
            && is_one_word
            && !value.contains("://")
            && is_random(credential))
}

/// `Bearer abc` becomes `abc`.
pub(super) fn strip_scheme(value: &str) -> &str {
    match value.split_once(' ') {
        Some((scheme, credential)) if is_scheme(scheme) => credential.trim_start(),
        _ => value,
    }
}

/// What follows an unknown scheme, as in `SSWS abc`, and the generated keys in a cookie or a pair.
pub(super) fn find_credential_parts(text: &str) -> impl Iterator<Item = &str> {
    let after_scheme = text.split_once(' ').map(|(_, rest)| rest);
    let after_scheme = after_scheme.filter(|rest| rest.len() >= 12 && !rest.contains(' '));
    let parts = text.split([' ', ';', ':', '=']).filter(|part| part.chars().all(is_token_char));
    parts.filter(|part| is_random(part)).chain(after_scheme)
}

/// The user name, query values and, if `includes_path`, path segments of a URL that look like
/// generated keys.
pub(super) fn find_url_tokens(text: &str, includes_path: bool) -> Vec<&str> {
    let Some((_, address)) = text.split_once("://") else { return Vec::new() };
    if text.starts_with("file:") {
        return Vec::new();
    }
    let (address, query) = address.split_once(['?', '#']).unwrap_or((address, ""));
    let (authority, path) = address.split_once('/').unwrap_or((address, ""));
    let user = authority.split_once('@').map(|(user, _)| user).filter(|user| !user.contains(':'));
    let path = if includes_path { path } else { "" };
    let segments = path.split(['/', '&', '=']);
    let pairs = query.split(['?', '&', '#']).filter(|pair| {
        // `v` is the id of a view or a video.
        pair.split_once('=').is_none_or(|(name, _)| name != "v" && !is_identifier_name(name))
    });
    let parts = segments.chain(pairs.flat_map(|pair| pair.split(['/', '=']))).chain(user);
    parts.filter(|part| is_random(part)).collect()
}

/// The secrets inside a URL, a connection string, a command line, a header or JSON.
pub(super) fn find_embedded_secrets(text: &str) -> Vec<String> {
    let mut secrets = Vec::new();
    for value in find_url_passwords(text).chain(find_named_values(text)) {
        secrets.push(value.to_owned());
        secrets.extend(percent_decode_str(value).decode_utf8().map(String::from));
    }
    secrets.extend(
        text.split([' ', '\n', '"', '\'']).filter_map(parse_dsn_password).map(str::to_owned),
    );
    secrets.extend(
        text.strip_prefix("Bearer ").filter(|token| !token.contains(' ')).map(str::to_owned),
    );
    let words = text.split(|c: char| !is_token_char(c) || c == '=');
    secrets.extend(words.filter(|word| has_token_prefix(word)).map(str::to_owned));
    secrets.extend(decode_basic_password(text));
    secrets
}

fn find_url_passwords(text: &str) -> impl Iterator<Item = &str> {
    text.split("://").skip(1).filter_map(|address| {
        let address = address.split([' ', '"']).next()?;
        let (user, rest) = address.split_once(':')?;
        // Users leave `@` and `/` unescaped in a password, but digits before `/` are a port.
        let first_segment = rest.split(['/', '?']).next()?;
        let is_port = first_segment.bytes().all(|byte| byte.is_ascii_digit());
        if is_port || user.contains(['/', '[', '?']) {
            return None;
        }
        let (password, _) = first_segment.rsplit_once('@').or_else(|| rest.split_once('@'))?;
        let is_host = user.contains('@') && !first_segment.contains('@');
        (!is_host).then_some(password)
    })
}

/// The password of a data source name without a scheme: `user:password@tcp(db:3306)/shop` or
/// `user/password@db:1521/service`.
fn parse_dsn_password(word: &str) -> Option<&str> {
    if word.contains("://") {
        return None;
    }
    let (login, address) = word.rsplit_once('@')?;
    // The word may be an option, as in `--dsn=user:password@db`.
    let assignment = login.split_once('=').filter(|(name, _)| !name.contains([':', '/']));
    let login = assignment.map_or(login, |(_, value)| value).trim_prefix("jdbc:oracle:thin:");
    let (user, password) = login.split_once([':', '/'])?;
    let is_user = user.len() > 1
        && user.starts_with(|c: char| c.is_ascii_alphabetic())
        && user.chars().all(|c| c.is_ascii_alphanumeric() || "-_.#$".contains(c))
        && !PACKAGE_SOURCES.contains(&user);
    if !is_user || address.is_empty() || is_package_version(address) {
        return None;
    }

    let has_port =
        address.split(':').skip(1).any(|port| port.starts_with(|c: char| c.is_ascii_digit()));
    let is_database_address = has_port || address.contains('(') || address.starts_with('/');
    // A package's name or the local part of an email address.
    let is_name =
        password.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_' | '.' | '+'));
    let is_password = if login.strip_prefix(user)?.starts_with(':') {
        !is_name || !address.contains('.') || address.contains('/')
    } else {
        let is_tns_alias = !address.contains(char::is_lowercase);
        !password.contains('/') && (!is_name || is_tns_alias)
    };
    (is_database_address || is_password).then_some(password)
}

/// Whether `text`, which follows an `@`, is a version, a range, a tag or an image's digest.
fn is_package_version(text: &str) -> bool {
    let host = text.split([':', '/']).next().unwrap_or(text);
    let is_version =
        host.trim_prefix('v').starts_with(|c: char| c.is_ascii_digit() || "^~<>=*".contains(c));
    (is_version && host.parse::<Ipv4Addr>().is_err())
        || PACKAGE_TAGS.contains(&text)
        || matches!(host, "sha256" | "sha512")
}

/// The values of `token=abc`, `"apiKey": "abc"`, `Authorization: Bearer abc` and `--token abc`.
fn find_named_values(text: &str) -> impl Iterator<Item = &str> {
    const QUOTES: [char; 3] = ['"', '\'', '\\'];

    text.match_indices(['=', ':', ' ']).filter_map(|(index, separator)| {
        let (before, rest) = text.split_at_checked(index)?;
        let before = before.trim_end_matches(QUOTES);
        let name =
            before.rsplit(|c: char| !c.is_ascii_alphanumeric() && !"_-.".contains(c)).next()?;
        let is_url_part = before.strip_suffix(name)?.ends_with(['/', '@']);
        let rest = rest.get(1..)?.trim_start();
        let is_pair = match separator {
            " " => name.starts_with("--") && !rest.starts_with('-'),
            _ => !is_url_part && !rest.starts_with("//"),
        };
        if !is_pair || !is_secret_key(name) {
            return None;
        }
        let value = match rest.trim_prefix('\\').split_at_checked(1)? {
            (quote @ ("\"" | "'"), inside) => strip_scheme(inside.split(quote).next()?),
            // ODBC quotes a value with braces.
            ("{", inside) if separator == "=" && !inside.contains('"') => {
                inside.split('}').next()?
            }
            _ => strip_scheme(rest).split([' ', '\n', '&', ';', ',', '"', '\'']).next()?,
        };
        let value = value.trim_end_matches('\\');
        (!is_path(value) && !value.starts_with(['{', '[', '$'])).then_some(value)
    })
}

/// The password in `Basic dXNlcjpwYXNz`, or the user name if that is the key.
fn decode_basic_password(text: &str) -> Option<String> {
    let (_, encoded) = text.split_once("Basic ")?;
    let decoded = String::from_utf8(STANDARD_PAD_INDIFFERENT.decode(encoded.trim()).ok()?).ok()?;
    let (user, password) = decoded.split_once(':')?;
    Some(if password.len() <= 1 { user } else { password }.to_owned())
}

fn is_identifier_name(name: &str) -> bool {
    let last_word = name.rsplit('_').next().unwrap_or(name);
    IDENTIFIER_WORDS.iter().any(|word| word.eq_ignore_ascii_case(last_word))
}

fn is_scheme(word: &str) -> bool {
    SCHEMES.iter().any(|scheme| scheme.eq_ignore_ascii_case(word))
}

fn is_token_char(character: char) -> bool {
    character.is_ascii_alphanumeric() || "-_.+=~".contains(character)
}

fn has_token_prefix(word: &str) -> bool {
    word.len() >= MIN_TOKEN_BYTES + 4
        && TOKEN_PREFIXES.iter().any(|prefix| word.starts_with(prefix))
}

/// Whether `word` has a long run in which digits and letters, or both cases, alternate often.
fn is_random(word: &str) -> bool {
    let is_random_run = |run: &str| {
        let pairs = || run.as_bytes().array_windows::<2>();
        let digit_changes =
            pairs().filter(|[left, right]| left.is_ascii_digit() != right.is_ascii_digit());
        let case_changes =
            pairs().filter(|[left, right]| left.is_ascii_lowercase() != right.is_ascii_lowercase());
        let is_hex =
            run.len() >= MIN_TOKEN_BYTES && run.bytes().all(|byte| byte.is_ascii_hexdigit());
        run.len() >= 12
            && (is_hex || digit_changes.count() >= 3 || case_changes.count() * 5 >= run.len() * 2)
    };
    // A UUID's hyphens would cut it into short runs.
    let is_uuid =
        word.len() == 36 && word.bytes().all(|byte| byte == b'-' || byte.is_ascii_hexdigit());
    let mut runs = word.split(|c: char| !c.is_ascii_alphanumeric());
    word.len() >= MIN_TOKEN_BYTES && (is_uuid || has_token_prefix(word) || runs.any(is_random_run))
}
