//! What a caller requested, before and during evaluation.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::catalog::{Tool, Violation};
use crate::error::CallError;
use crate::json;
use crate::protocol::Method;

/// Evaluation rewrites it to what will really run.
#[derive(Debug)]
pub(crate) struct CallInput<'a> {
    pub(crate) target: CallTarget<'a>,
    /// The listed name if the caller may use the tool, otherwise the requested name.
    pub(crate) name: Cow<'a, str>,
    /// Includes the arguments that `bind` fills in.
    pub(crate) arguments: Cow<'a, RawValue>,
    pub(crate) session_id: Option<Cow<'a, str>>,
    /// The relay tool, `context_call` or `context_read`, that wrapped the call.
    pub(crate) via: Option<&'a Tool>,
    pub(crate) is_dry_run: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum CallTarget<'a> {
    Tool(&'a str),
    /// A prompt or a server's resources. `entry` is `None` if `name` matches no catalog entry.
    PromptOrResource {
        method: Method,
        name: &'a str,
        entry: Option<&'a Tool>,
    },
}

/// The arguments of a relay tool.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NestedCall<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
    session_id: Option<Cow<'a, str>>,
    #[serde(default)]
    dry_run: bool,
}

impl CallTarget<'_> {
    pub(crate) fn method(self) -> Method {
        match self {
            Self::Tool(_) => Method::CallTool,
            Self::PromptOrResource { method, .. } => method,
        }
    }
}

impl<'a> CallInput<'a> {
    pub(crate) fn new(
        target: CallTarget<'a>,
        arguments: Option<&'a RawValue>,
        session_id: Option<&'a str>,
    ) -> Self {
        let (CallTarget::Tool(name) | CallTarget::PromptOrResource { name, .. }) = target;
        Self {
            target,
            name: name.into(),
            arguments: Cow::Borrowed(default_to_empty(arguments)),
            session_id: session_id.map(Cow::Borrowed),
            via: None,
            is_dry_run: false,
        }
    }

    /// Replaces a call to `relay` with the call in its arguments.
    pub(super) fn unwrap_nested_call(&mut self, relay: &'a Tool) -> Result<(), CallError> {
        let (None, Cow::Borrowed(relay_arguments)) = (self.via, &self.arguments) else {
            let violation = Violation::new("/name", "name the tool to run, not another relay");
            return Err(CallError::invalid(vec![violation]));
        };
        let nested: NestedCall<'a> = parse_arguments(relay_arguments)?;
        self.name = nested.name;
        self.arguments = Cow::Borrowed(default_to_empty(nested.arguments));
        self.session_id = nested.session_id.or(self.session_id.take());
        self.via = Some(relay);
        self.is_dry_run = nested.dry_run;
        Ok(())
    }
}

/// Deserializes a built-in tool's arguments.
pub(crate) fn parse_arguments<'a, T: Deserialize<'a>>(
    arguments: &'a RawValue,
) -> Result<T, CallError> {
    json::from_str(arguments.get())
        .map_err(|message| CallError::invalid(vec![Violation::new("", &message)]))
}

/// Absent and `null` arguments mean `{}`.
#[expect(clippy::expect_used, reason = "the text is a constant")]
pub(super) fn default_to_empty(arguments: Option<&RawValue>) -> &RawValue {
    match arguments {
        Some(arguments) if arguments.get() != "null" => arguments,
        _ => serde_json::from_str("{}").expect("`{}` is valid JSON"),
    }
}
