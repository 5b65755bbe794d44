//! The `tracing` subscriber, which prints each of this crate's events as one entry on standard error.

use std::fmt::{Debug, Write};

use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use super::printable;

/// Passes each formatted event, without a trailing newline, to `write_line`.
#[derive(Debug)]
pub(super) struct LineSubscriber<W> {
    pub(super) write_line: W,
}

#[derive(Default)]
struct EventText {
    message: String,
    /// ` name=value` for each field other than `message`.
    fields: String,
}

impl<W: Fn(String) + 'static> Subscriber for LineSubscriber<W> {
    /// Depends only on `metadata`, so `tracing` caches the result for each callsite. Events of
    /// dependencies are disabled because they could contain secrets, except for two kinds from
    /// `lambda_runtime`, which it would print itself if there were no subscriber.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        let level = *metadata.level();
        let is_enabled = match metadata.target() {
            "lambda_runtime::layers::api_client" => level == Level::ERROR,
            // This module's errors can quote an invocation's headers.
            "lambda_runtime::runtime" => level == Level::WARN,
            target => {
                get_crate_name(target) == get_crate_name(module_path!()) && level <= Level::INFO
            }
        };
        metadata.is_event() && is_enabled
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::INFO)
    }

    fn event(&self, event: &Event<'_>) {
        (self.write_line)(format_event(event));
    }

    // `enabled` rejects every span, so the remaining methods are never called.
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}

impl Visit for EventText {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        _ = match field.name() {
            "message" => write!(self.message, "{value:?}"),
            name => write!(self.fields, " {name}={value:?}"),
        };
    }
}

fn format_event(event: &Event<'_>) -> String {
    let mut text = EventText::default();
    event.record(&mut text);
    let mut line = match *event.metadata().level() {
        Level::ERROR => format!("error: {}", text.message),
        Level::WARN => format!("warning: {}", printable(&text.message)),
        _ => text.message,
    };
    line.push_str(&printable(&text.fields));
    line
}

fn get_crate_name(module_path: &str) -> &str {
    module_path.split_once("::").map_or(module_path, |(crate_name, _)| crate_name)
}
