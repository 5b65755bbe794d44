use super::tokenizer::{normalize_name, split_words};
use super::vectors::{compute_similarity, quantize};

#[test]
fn words_split_at_case_digit_and_script_boundaries() {
    assert_eq!(split_words("getHTTPServer_v2"), ["get", "http", "server", "v", "2"]);
    assert_eq!(split_words("listURLs, Café"), ["list", "urls", "cafe"]);
    assert_eq!(split_words("a天気"), ["a", "天", "天気", "気"]);
    assert_eq!(normalize_name("getUser"), normalize_name("get_user"));
}

#[test]
fn similarity_depends_only_on_direction() {
    let query = quantize(&[0.5, -0.25]);
    assert_eq!(query, quantize(&[4.0, -2.0]));
    assert!(
        compute_similarity(&query, &query) > compute_similarity(&query, &quantize(&[1.0, 0.0]))
    );
    assert_eq!(compute_similarity(&query, &quantize(&[0.0, 0.0])), Some(0.0));
    assert_eq!(compute_similarity(&query, &quantize(&[1.0])), None);
}
