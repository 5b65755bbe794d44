//! Property tests, with `serde_json` and a generated syntax tree as the oracles.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Write;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use serde_json::Value;

use super::strict::StrictJsonError;
use super::{
    Object, Position, Token, Tokens, canonicalize, check_strict, edit_scalars,
    has_unpaired_surrogate_key, into_line, to_compact, to_parsable_lossy, to_pretty, to_raw,
    unquote,
};

const LITERAL_PATTERN: &str =
    r"true|false|null|-?(0|[1-9][0-9]{0,24})(\.[0-9]{1,4})?([eE][+-]?[0-9]{1,2})?";
/// Favors the characters that need an escape or that are tokens outside a string.
const STRING_PATTERN: &str = r#"[ab"\\/{}\[\]:, \n\x00é😀]{0,5}"#;

/// A JSON value that keeps its number text and key order.
#[derive(Clone, Debug)]
enum Node {
    Literal(String),
    String(String),
    Array(Vec<Node>),
    Object(Vec<(String, Node)>),
}

/// The choices that change a node's text, but not its value.
#[derive(Clone, Debug, Default)]
struct Style {
    whitespace: String,
    escapes_all_characters: bool,
    reverses_keys: bool,
}

impl Node {
    fn to_tokens(&self, style: &Style) -> Vec<String> {
        let (open, entries, close): (_, Vec<_>, _) = match self {
            Self::Literal(text) => return vec![text.clone()],
            Self::String(text) => return vec![style.quote_string(text)],
            Self::Array(items) => {
                ("[", items.iter().map(|item| item.to_tokens(style)).collect(), "]")
            }
            Self::Object(members) => {
                let mut entries = Vec::new();
                for (key, value) in members {
                    let prefix = vec![style.quote_string(key), ":".to_owned()];
                    entries.push([prefix, value.to_tokens(style)].concat());
                }
                if style.reverses_keys {
                    entries.reverse();
                }
                ("{", entries, "}")
            }
        };
        [vec![open.to_owned()], entries.join(&",".to_owned()), vec![close.to_owned()]].concat()
    }

    fn to_json(&self, style: &Style) -> String {
        let whitespace = &style.whitespace;
        format!("{whitespace}{}{whitespace}", self.to_tokens(style).join(whitespace))
    }

    /// Appends `!` to every key and string.
    fn append_suffix(&self) -> Self {
        match self {
            Self::Literal(_) => self.clone(),
            Self::String(text) => Self::String(format!("{text}!")),
            Self::Array(items) => Self::Array(items.iter().map(Self::append_suffix).collect()),
            Self::Object(members) => Self::Object(
                members
                    .iter()
                    .map(|(key, value)| (format!("{key}!"), value.append_suffix()))
                    .collect(),
            ),
        }
    }
}

impl Style {
    fn quote_string(&self, text: &str) -> String {
        if !self.escapes_all_characters {
            return serde_json::to_string(text).unwrap();
        }
        let mut escaped = String::new();
        for code_unit in text.encode_utf16() {
            write!(escaped, "\\u{code_unit:04X}").unwrap();
        }
        format!("\"{escaped}\"")
    }
}

/// Compiles `pattern` once. A `&str` strategy compiles its pattern for every value.
fn generate_text(pattern: &str) -> BoxedStrategy<String> {
    proptest::string::string_regex(pattern).unwrap().boxed()
}

/// Generates members with distinct keys, in random order.
fn generate_members(
    value: impl Strategy<Value = Node>,
) -> impl Strategy<Value = Vec<(String, Node)>> {
    btree_map(generate_text(STRING_PATTERN), value, 0..4).prop_map(Vec::from_iter).prop_shuffle()
}

fn generate_node() -> impl Strategy<Value = Node> {
    let scalar = prop_oneof![
        generate_text(LITERAL_PATTERN).prop_map(Node::Literal),
        generate_text(STRING_PATTERN).prop_map(Node::String),
    ];
    scalar.prop_recursive(3, 16, 3, |child| {
        prop_oneof![
            vec(child.clone(), 0..4).prop_map(Node::Array),
            generate_members(child).prop_map(Node::Object),
        ]
    })
}

fn generate_style() -> impl Strategy<Value = Style> {
    (generate_text(r"[ \t\r\n]{0,2}"), any::<bool>(), any::<bool>()).prop_map(
        |(whitespace, escapes_all_characters, reverses_keys)| Style {
            whitespace,
            escapes_all_characters,
            reverses_keys,
        },
    )
}

fn parse_value(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

proptest! {
    #![proptest_config(crate::test_support::seeded_config())]

    #[test]
    fn lexer_yields_each_token_verbatim(node in generate_node(), style in generate_style()) {
        let json = node.to_json(&style);
        let texts: Vec<_> = Tokens::new(&json).map(|(_, text)| text).collect();
        prop_assert_eq!(texts, node.to_tokens(&style));
        for (token, text) in Tokens::new(&json) {
            match (token, serde_json::from_str(text)) {
                (Token::String, Ok(Value::String(expected))) => prop_assert_eq!(unquote(text), expected),
                (Token::Scalar, Ok(value)) => prop_assert!(!value.is_string()),
                (Token::Open, _) => prop_assert!(["{", "["].contains(&text), "{}", text),
                (Token::Close, _) => prop_assert!(["}", "]"].contains(&text), "{}", text),
                _ => prop_assert!([(Token::Colon, ":"), (Token::Comma, ",")].contains(&(token, text))),
            }
        }
    }

    #[test]
    fn formatting_changes_only_whitespace(node in generate_node(), style in generate_style()) {
        let json = node.to_json(&style);
        let expected = node.to_tokens(&style).concat();
        prop_assert_eq!(&to_compact(&json), &expected);
        prop_assert_eq!(&to_compact(&to_pretty(&json)), &expected);

        let single_line = String::from_utf8(into_line(json.into_bytes()))?;
        prop_assert_eq!(single_line.find(['\r', '\n']), Some(single_line.len() - 1));
        prop_assert_eq!(to_compact(&single_line), expected);
    }

    #[test]
    fn pretty_output_matches_serde_json(node in generate_node()) {
        let value = parse_value(&node.to_json(&Style::default()));
        prop_assert_eq!(to_pretty(&value.to_string()), serde_json::to_string_pretty(&value)? + "\n");
    }

    #[test]
    fn canonical_form_ignores_style(node in generate_node(), style in generate_style()) {
        let expected = canonicalize(&node.to_json(&Style::default()));
        prop_assert_eq!(&canonicalize(&node.to_json(&style)), &expected);
        prop_assert_eq!(canonicalize(&expected), expected);
    }

    #[test]
    fn canonical_form_keeps_value_and_number_text(node in generate_node(), style in generate_style()) {
        let json = node.to_json(&style);
        let canonical_json = canonicalize(&json);
        prop_assert_eq!(parse_value(&canonical_json), parse_value(&json));

        let list_literals = |json| {
            let literals = Tokens::new(json).filter(|(token, _)| *token == Token::Scalar);
            let mut texts: Vec<_> = literals.map(|(_, text)| text).collect();
            texts.sort_unstable();
            texts
        };
        prop_assert_eq!(list_literals(&canonical_json), list_literals(&json));
    }

    #[test]
    fn strict_check_rejects_only_duplicate_keys(
        node in generate_node(),
        style in generate_style(),
        key in generate_text(STRING_PATTERN),
    ) {
        let value = node.to_json(&style);
        let first_key = Style::default().quote_string(&key);
        let second_key = style.quote_string(&key);
        let nested = format!("{{{first_key}:{{{second_key}:{value}}}}}");
        prop_assert!(check_strict(&nested).is_ok());

        let duplicated = format!(r#"[{value},{{{first_key}:{value},"other":0,{second_key}:1}}]"#);
        let result = check_strict(&duplicated);
        prop_assert!(matches!(result, Err(StrictJsonError::DuplicateKey(actual)) if actual == key));
    }

    #[test]
    fn object_keeps_key_order_and_value_text(
        members in generate_members(generate_node()),
        style in generate_style(),
    ) {
        let style = Style { reverses_keys: false, ..style };
        let json = Node::Object(members.clone()).to_json(&style);
        let object = Object::parse(&json)?;
        let actual: Vec<_> =
            object.iter().map(|(key, value)| (key, value.get().to_owned())).collect();
        let expected: Vec<_> = members
            .iter()
            .map(|(key, value)| (key.as_str(), value.to_json(&style).trim().to_owned()))
            .collect();
        prop_assert_eq!(actual, expected);
        prop_assert_eq!(parse_value(to_raw(&object).get()), parse_value(&json));
    }

    #[test]
    fn object_set_and_take_agree_with_a_map(
        operations in vec((generate_text("[a-d]"), any::<Option<u8>>()), 0..16),
    ) {
        let mut object = Object::default();
        let mut expected = BTreeMap::new();
        for (key, value) in &operations {
            if let Some(value) = value {
                object.set(key, to_raw(value));
                expected.insert(key, value);
            } else {
                let removed = object.take(key).map(|value| value.to_string());
                prop_assert_eq!(removed, expected.remove(key).map(u8::to_string));
            }
        }
        prop_assert_eq!(canonicalize(to_raw(&object).get()), serde_json::to_string(&expected)?);
    }

    #[test]
    fn edit_scalars_changes_only_replaced_tokens(node in generate_node(), style in generate_style()) {
        let json = node.to_json(&style);
        prop_assert!(matches!(edit_scalars(&json, |_, _| None), Cow::Borrowed(text) if text == json));

        let edited = edit_scalars(&json, |position, text| match position {
            Position::Key | Position::String(_) => Some(format!("{text}!")),
            Position::Literal(_) => None,
        });
        let style = Style { escapes_all_characters: false, ..style };
        prop_assert_eq!(edited, node.append_suffix().to_json(&style));
    }

    #[test]
    fn lossy_conversion_makes_json_parsable(
        json in generate_text(r#"\{"(a|\\ud83d|\\ude00){0,3}":-?1e[0-9]{1,4}\}"#),
    ) {
        let (key, _) = json.trim_start_matches('{').split_once(':').unwrap();
        prop_assert_eq!(has_unpaired_surrogate_key(&json), serde_json::from_str::<String>(key).is_err());
        let converted = parse_value(&to_parsable_lossy(&json));
        if let Ok(expected) = serde_json::from_str::<Value>(&json) {
            prop_assert_eq!(converted, expected);
        }
    }

    #[test]
    fn arbitrary_text_causes_no_panic(text in generate_text(r#"([{}\[\]:,"\\ 1]|\\ud8|\\u00e9|.){0,40}"#)) {
        _ = to_compact(&text);
        _ = to_pretty(&text);
        _ = canonicalize(&text);
        _ = check_strict(&text);
        _ = has_unpaired_surrogate_key(&text);
        _ = to_parsable_lossy(&text);
        _ = unquote(&text);
        _ = Object::parse(&text);
        _ = edit_scalars(&text, |_, scalar| Some(scalar.to_owned()));
    }
}

#[test]
fn edit_scalars_reports_the_key_of_each_value() {
    let mut visited = Vec::new();
    edit_scalars(r#"{"a" : "x", "b": [1, "y"], "c": null}"#, |position, text| {
        visited.push(format!("{position:?} {text}"));
        None
    });
    let expected = [
        "Key a",
        r#"String("a") x"#,
        "Key b",
        r#"Literal("") 1"#,
        r#"String("") y"#,
        "Key c",
        r#"Literal("c") null"#,
    ];
    assert_eq!(visited, expected);
}

#[test]
fn strict_check_limits_depth_to_100() {
    let nest_arrays = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(check_strict(&nest_arrays(100)).is_ok());
    assert!(matches!(check_strict(&nest_arrays(101)), Err(StrictJsonError::TooDeep)));
}
