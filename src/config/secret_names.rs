//! Heuristics that recognise credentials by the name of a header, variable or key.

/// Word endings that denote a credential.
const CREDENTIAL_SUFFIXES: &str = "auth authorization cookie credential credentials key passphrase passwd password pwd secret token";
/// First words that make a name a boolean option, as in `REQUIRE_AUTH`.
const FLAG_WORDS: &str = "allow disable enable no require skip use";
/// Last words that make a name an attribute of a credential, as in `TOKEN_URL`.
const ATTRIBUTE_WORDS: &str = "algorithm audience dir disabled domain email enabled endpoint expiry \
    file flow format header host id issuer length limit method mode name path port prefix provider \
    realm region required scheme scope scopes server strategy tenant timeout ttl type uri url \
    user username version";
/// Words before `key` that make a name an identifier, as in `CACHE_KEY`.
const PUBLIC_KEY_WORDS: &str =
    "cache foreign issue partition primary project public sort space unique";
/// Words that make `primary key` a credential: Azure issues a primary and a secondary key.
const KEY_ISSUER_WORDS: &str = "account api azure cosmos cosmosdb storage subscription";

/// Whether a header or variable called `name` contains a credential, even if its value is a literal.
pub(crate) fn is_secret_name(name: &str) -> bool {
    if matches!(name, "PWD" | "OLDPWD") {
        return false;
    }
    let name = name.to_ascii_lowercase();
    let words: Vec<_> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    match words.as_slice() {
        [first, ..] if contains_word(FLAG_WORDS, first) => false,
        // As in `AUTH_HEADER=Bearer abc`.
        [.., "auth" | "authorization", "header"] => true,
        [issuer @ .., "primary", "key"]
            if issuer.iter().any(|word| contains_word(KEY_ISSUER_WORDS, word)) =>
        {
            true
        }
        [.., last] if contains_word(ATTRIBUTE_WORDS, last) => false,
        [.., kind, "key"] if contains_word(PUBLIC_KEY_WORDS, kind) => false,
        [_, .., "oauth"] => true,
        words => words.iter().any(|word| is_credential_word(word)),
    }
}

/// Like `is_secret_name`, for a `key` inside a value, where `PWD` is a connection string's password.
pub(crate) fn is_secret_key(key: &str) -> bool {
    key == "PWD" || is_secret_name(key)
}

/// Whether `url` is an MCP endpoint or a webhook, whose path may contain a key. In any other path, a
/// random segment is an id.
pub(crate) fn is_keyed_url(url: &str) -> bool {
    url.contains("://")
        && ["/mcp", "/sse", "hook"].iter().any(|marker| url.contains(marker))
        && !url.contains("github")
}

fn is_credential_word(word: &str) -> bool {
    matches!(word, "pat" | "pass" | "pw" | "pem" | "jwt" | "mnemonic")
        || (word != "oauth" && CREDENTIAL_SUFFIXES.split(' ').any(|suffix| word.ends_with(suffix)))
}

fn contains_word(words: &str, word: &str) -> bool {
    words.split(' ').any(|listed| listed == word)
}
