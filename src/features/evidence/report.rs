//! Renders a sealed pack as a printable page, with no script and no external resource.

use http::StatusCode;
use maud::{Html, html};
use serde::Serialize;
use serde_json::value::RawValue;

use super::model::{EngineRun, Envelope, Pack};
use crate::accounting::Engine;
use crate::api::Response;
use crate::api::html::render_document;
use crate::json::{self, Object};

const ACRONYMS: [&str; 6] = ["fv", "ibr", "id", "poc", "rou", "sha256"];

pub(super) fn render_report(pack: &Pack, envelope: &Envelope) -> Response {
    let body = html! {
        p .eyebrow { "Evidence pack · " (pack.control_id) " · " (pack.org) }
        h1 { (pack.title) }
        @if !envelope.ledger_ok {
            p .problem { "The ledger does not hold the record of this pack's sealing." }
        }
        p .prose { (pack.narrative) }
        dl {
            dt { "Claim" } dd { (pack.claim_id) }
            dt { "Opened" }
            dd {
                (render_value(&pack.created_at)) " by " (pack.agent_id)
                @if let Some(subject) = &pack.subject { " for " (subject) }
            }
            dt { "Locked" } dd { (render_value(&pack.sealed_at)) " by " (pack.locked_by) }
            @if let Some(notes) = &pack.notes { dt { "Notes" } dd .prose { (notes) } }
        }
        (render_section("Source documents", &pack.documents))
        @for run in &pack.engines { (render_engine_run(run)) }
        (render_section("Token spend", &pack.token_sources))
        (render_section("Settled proposals", &pack.proposals))
        (render_section("Ledger records", &pack.receipts))
        h2 { "Seal" }
        dl {
            dt { "Reviewed digest" } dd { code { (pack.digest.to_string()) } }
            dt { "Public key" } dd { code { (envelope.signer.to_string()) } }
            dt { "Signature" } dd { code { (envelope.sig.to_string()) } }
            dt { "Ledger receipt" } dd { (render_value(&envelope.receipt)) }
        }
        p {
            "This page is for reading. To check the pack, save its JSON and run "
            code { "governed-mcp evidence verify FILE --public-key KEY" } "."
        }
    };
    render_document(StatusCode::OK, &pack.title, "report", &body)
}

fn render_engine_run(run: &EngineRun) -> Html {
    let title = match run.kind {
        Engine::Lease => "Lease, ASC 842",
        Engine::Revenue => "Revenue, ASC 606",
        Engine::Sbc => "Share-based compensation, ASC 718",
    };
    let mut figures = match run.payload.as_deref().map(|payload| Object::parse(payload.get())) {
        Some(Ok(figures)) => figures,
        // The page still shows the rest of a pack whose stored run is damaged.
        _ => Object::default(),
    };
    let details = Engine::DETAIL_FIELDS.map(|key| (key, figures.take(key)));
    html! {
        h2 { (title) " (engine version " (run.version) ")" }
        h3 { "Inputs" } (render_value(&run.inputs))
        h3 { "Results" } (render_value(&figures))
        @for (key, detail) in details { h3 { (format_label(key)) } (render_value(&detail)) }
    }
}

/// Renders nothing if `rows` is empty.
fn render_section(title: &str, rows: &[impl Serialize]) -> Html {
    html! { @if !rows.is_empty() { h2 { (title) } (render_value(rows)) } }
}

fn render_value(value: &(impl Serialize + ?Sized)) -> Html {
    render_json(&json::to_raw(value))
}

fn render_json(value: &RawValue) -> Html {
    let text = value.get();
    if let Ok(object) = Object::parse(text) {
        return render_object(&object);
    }
    if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(text) {
        return render_array(&items);
    }
    match text {
        "null" => html! { "–" },
        _ if text.starts_with('"') => html! { (json::unquote(text)) },
        _ => html! { (text) },
    }
}

/// Renders a description list, without the members that are `null`.
fn render_object(object: &Object<'_>) -> Html {
    let members = object.iter().filter(|(_, value)| value.get() != "null");
    html! {
        dl { @for (key, value) in members { dt { (format_label(key)) } dd { (render_json(value)) } } }
    }
}

/// Renders an array of objects as a table, and any other array as a comma-separated list.
fn render_array(items: &[&RawValue]) -> Html {
    let rows: Result<Vec<_>, _> = items.iter().map(|item| Object::parse(item.get())).collect();
    match rows {
        Ok(rows) if !rows.is_empty() => render_table(&rows),
        _ => html! {
            @for (index, item) in items.iter().enumerate() {
                @if index > 0 { ", " }
                (render_json(item))
            }
        },
    }
}

/// The columns are the keys of all `rows`, in order of first appearance.
fn render_table(rows: &[Object<'_>]) -> Html {
    let mut columns = Vec::new();
    for (key, _) in rows.iter().flat_map(Object::iter) {
        if !columns.contains(&key) {
            columns.push(key);
        }
    }
    html! {
        table {
            thead { tr { @for column in &columns { th scope="col" { (format_label(column)) } } } }
            tbody {
                @for row in rows {
                    tr {
                        @for column in &columns {
                            (render_cell(row.get(column).unwrap_or(RawValue::NULL)))
                        }
                    }
                }
            }
        }
    }
}

fn render_cell(value: &RawValue) -> Html {
    let is_numeric =
        value.get().bytes().all(|byte| byte.is_ascii_digit() || b"\"-.".contains(&byte));
    let content = render_json(value);
    html! { @if is_numeric { td .figure { (content) } } @else { td { (content) } } }
}

/// Converts a camel-case `key` to a heading: `closingRou` becomes `Closing ROU`.
fn format_label(key: &str) -> String {
    let mut spaced = String::new();
    for character in key.chars() {
        if character.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(character.to_ascii_lowercase());
    }
    let format_word = |word: &str| {
        if ACRONYMS.contains(&word) { word.to_ascii_uppercase() } else { word.to_owned() }
    };
    let mut label = spaced.split(' ').map(format_word).collect::<Vec<_>>().join(" ");
    if let Some(initial) = label.get_mut(..1) {
        initial.make_ascii_uppercase();
    }
    label
}
