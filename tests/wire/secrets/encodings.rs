//! A secret is scrubbed in each encoding and at each length, and ordinary text is not.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::{create_environment, echo_message};
use crate::support::upstream::create_json_response;
use crate::support::{GatewayProcess, MockServer, TestEnvironment};

/// The base64 encoding of this token contains `+` or `/` at every alignment.
const TOKEN: &str = r#"k/ey +???>>>"q\9f8e7d6c"#;

async fn serve_with_token(token: &str) -> (MockServer, TestEnvironment, GatewayProcess) {
    let (mock, environment) = create_environment(json!({ "X-Api-Key": "${UP_TOKEN}" })).await;
    let environment = environment.with_variable("UP_TOKEN", token).with_lockfile().await;
    let gateway = environment.serve().await;
    (mock, environment, gateway)
}

fn percent_encode(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

#[tokio::test]
async fn a_percent_encoded_or_escaped_secret_is_scrubbed() {
    let (_mock, _environment, gateway) = serve_with_token(TOKEN).await;
    let escaped = json!(TOKEN).to_string().trim_matches('"').to_owned();
    for encoded in [
        percent_encode(TOKEN),
        percent_encode(TOKEN).to_lowercase(),
        percent_encode(&percent_encode(TOKEN)),
        form_urlencoded::byte_serialize(TOKEN.as_bytes()).collect(),
        TOKEN.replace(' ', "+"),
        TOKEN.replace('/', "%2f").replace('>', "%3E"),
        TOKEN.replace('k', "%6B"),
        escaped.replace('/', r"\/").replace('>', r"\u003e"),
        percent_encode(&escaped),
    ] {
        let echoed = echo_message(&gateway, &format!("é%20\\u00e9 ?a={encoded}&b=100%25")).await;
        assert_eq!(echoed, "é%20\\u00e9 ?a=[redacted]&b=100%25", "{encoded}");
    }
}

#[tokio::test]
async fn a_secret_in_base64_is_scrubbed_at_every_alignment() {
    for token in [TOKEN, "hunter2"] {
        let (_mock, _environment, gateway) = serve_with_token(token).await;
        for prefix in ["", "u:", "me:", "you:"] {
            let plain = format!("{prefix}{token}");
            let standard = BASE64_STANDARD.encode(&plain);
            for encoded in
                [percent_encode(&standard), BASE64_URL_SAFE_NO_PAD.encode(&plain), standard]
            {
                let echoed = echo_message(&gateway, &format!("Basic {encoded}")).await;
                let encoded_prefix = encoded.get(..prefix.len() * 8 / 6).unwrap();
                let unpadded = echoed.replace("%3D", "").replace('=', "");
                assert_eq!(unpadded, format!("Basic {encoded_prefix}[redacted]"), "{encoded}");
            }
        }
    }
}

#[tokio::test]
async fn a_line_break_in_base64_does_not_hide_a_secret() {
    let (_mock, _environment, gateway) = serve_with_token(TOKEN).await;
    for line_break in ["\n", "\r\n"] {
        let mut encoded = BASE64_STANDARD.encode(format!("{}{TOKEN}", "x".repeat(45)));
        encoded.insert_str(76, line_break);
        let expected = format!("{}[redacted]=", encoded.get(..60).unwrap());
        assert_eq!(echo_message(&gateway, &encoded).await, expected);
    }
}

#[tokio::test]
async fn a_scrubbed_blob_is_still_base64() {
    let (mock, _environment, gateway) = serve_with_token(TOKEN).await;
    for padding in 0..3 {
        let build_file = |value: &str| [&vec![0xff; padding], value.as_bytes(), b"\n\xfe"].concat();
        let resource =
            json!({ "uri": "file:///a", "blob": BASE64_STANDARD.encode(build_file(TOKEN)) });
        let result = json!({ "content": [{ "type": "resource", "resource": resource }] });
        mock.on_method("tools/call", move |request| {
            create_json_response(request.build_result(&result))
        });
        let response = gateway.agent().call_tool("up__echo", json!({})).await;
        let blob = response.result()["content"][0]["resource"]["blob"].as_str().unwrap();
        assert_eq!(BASE64_STANDARD.decode(blob).unwrap(), build_file("[redacted]"));
    }
}

#[tokio::test]
async fn a_secret_is_found_at_every_offset_and_in_every_position() {
    let token = "abcdefghijklmnopqrstuvwxyz0123456789";
    let (_mock, _environment, gateway) = serve_with_token(token).await;
    for offset in 0..32 {
        let padding = "x".repeat(offset);
        let echoed = echo_message(&gateway, &format!("{padding}{token}{token}y")).await;
        assert_eq!(echoed, format!("{padding}[redacted][redacted]y"));
    }
    let response = gateway.agent().call_tool("up__echo", json!({ token: [token] })).await;
    assert_eq!(response.output(), &json!({ "[redacted]": ["[redacted]"] }));
}

#[tokio::test]
async fn a_short_secret_is_scrubbed_as_a_whole_token() {
    let (_mock, _environment, gateway) = serve_with_token("sesame").await;
    for (message, expected) in [
        ("sesame", "[redacted]"),
        ("bad key 'sesame'.", "bad key '[redacted]'."),
        ("key%3Dsesame%26", "key%3D[redacted]%26"),
        ("key:\nsesame", "key:\n[redacted]"),
        (r"key:\nsesame", r"key:\n[redacted]"),
        ("sesames and opensesame", "sesames and opensesame"),
    ] {
        assert_eq!(echo_message(&gateway, message).await, expected);
    }
    let digest = "0f".repeat(32);
    let echoed = echo_message(&gateway, &format!("{digest}\nsesame")).await;
    assert_eq!(echoed, format!("{digest}\n[redacted]"));
}

#[tokio::test]
async fn a_short_secret_does_not_change_the_structure_of_a_result() {
    let data = json!({ "text": 1, "ok": true, "note": "1 is true", "ratio": 0.4821, "password": "a password" });
    let result = json!({ "content": [{ "type": "text", "text": "a" }], "structuredContent": data });
    for token in ["1", "a", "true", "text", "content", "password", "4821"] {
        let (mock, _environment, gateway) = serve_with_token(token).await;
        let expected = result.clone();
        mock.on_method("tools/call", move |request| {
            create_json_response(request.build_result(&expected))
        });
        let response = gateway.agent().call_tool("up__echo", json!({})).await;
        assert_eq!(response.output(), &data, "{token}");
        assert_eq!(response.result()["content"], result["content"], "{token}");
    }
}

#[tokio::test]
async fn a_numeric_secret_is_scrubbed_from_a_number() {
    let (_mock, _environment, gateway) = serve_with_token("482193").await;
    let response =
        gateway.agent().call_tool("up__echo", json!({ "pin": 482_193, "n": 1_482_193 })).await;
    assert_eq!(response.output(), &json!({ "pin": "[redacted]", "n": 1_482_193 }));
}

/// Returns what the agent receives when the server `up` returns `text` as its only content.
async fn relay_text(mock: &MockServer, gateway: &GatewayProcess, text: &str) -> String {
    let result = json!({ "content": [{ "type": "text", "text": text }] }).to_string();
    mock.on_method("tools/call", move |request| {
        create_json_response(request.build_result(&result))
    });
    let response = gateway.agent().call_tool("up__echo", json!({})).await;
    response.result()["content"][0]["text"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn an_encoded_secret_is_scrubbed_across_the_chunks_of_a_large_result() {
    let (mock, _environment, gateway) = serve_with_token(TOKEN).await;
    // The secrets are adjacent, so chunk boundaries fall inside them.
    let encoded = percent_encode(&percent_encode(TOKEN));
    let count = (600 << 10) / encoded.len();
    let relayed = relay_text(&mock, &gateway, &encoded.repeat(count)).await;
    assert_eq!(relayed.replace("[redacted]", ""), "");
    assert_eq!(relayed.matches("[redacted]").count(), count);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn one_escape_does_not_copy_a_large_result() {
    const RESULT_KIB: usize = 16 << 10;

    let mut peaks_kib = Vec::new();
    for suffix in ["", "%2525256B"] {
        let (mock, environment) = create_environment(json!({ "X-Api-Key": TOKEN })).await;
        // Otherwise the allocator keeps freed pages for a while, and the peak depends on timing.
        let environment =
            environment.with_variable("MIMALLOC_PURGE_DELAY", "0").with_lockfile().await;
        let gateway = environment.serve().await;
        let text = ".".repeat(RESULT_KIB << 10) + suffix;
        assert_eq!(relay_text(&mock, &gateway, &text).await.len(), text.len());
        let status_path = format!("/proc/{}/status", gateway.process.id());
        let status = std::fs::read_to_string(status_path).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        peaks_kib.push(peak.trim_end_matches("kB").trim().parse::<usize>().unwrap());
    }
    assert!(peaks_kib[1] < peaks_kib[0] + RESULT_KIB, "{peaks_kib:?}");
}
