//! `bind` by the parameter names that an API receives. A tool's arguments may rename or nest them.

use serde_json::value::RawValue;

use crate::auth::Caller;
use crate::catalog::operation::{Route, Style, split_form_key};
use crate::catalog::{Tool, Violation};
use crate::error::CallError;
use crate::json::{self, Object};

/// Returns `None` if `arguments` is unchanged. Must run after schema validation, because only some
/// variants of a body may have the bound field.
pub(in crate::policy) fn bind_openapi_arguments(
    caller: &Caller,
    tool: &Tool,
    route: &Route,
    arguments: &RawValue,
) -> Result<Option<Box<RawValue>>, CallError> {
    let bindings = tool.bindings();
    if bindings.is_empty() {
        return Ok(None);
    }
    let mut arguments =
        Object::parse(arguments.get()).map_err(|_| CallError::invalid(Vec::new()))?;
    for (name, &binding) in bindings {
        BoundParameter { name, value: caller.get_bound_value(binding) }
            .bind_arguments(route, &mut arguments)?;
    }
    Ok(Some(json::to_raw(&arguments)))
}

#[derive(Clone, Copy)]
struct BoundParameter<'a> {
    name: &'a str,
    /// `None` if the caller's credential lacks the bound attribute.
    value: Option<&'a str>,
}

impl BoundParameter<'_> {
    fn bind_arguments<'a>(
        self,
        route: &'a Route,
        arguments: &mut Object<'a>,
    ) -> Result<(), CallError> {
        let path: Vec<_> = split_form_key(self.name).collect();
        for parameter in &route.parameters {
            let argument = parameter.argument();
            if json::eq_ignore_case(&parameter.name, self.name) {
                arguments.set(argument, self.resolve_value(arguments.get(argument))?);
            } else if parameter.is_exploded() {
                self.check_object(&arguments.get_object(argument), &path)?;
            } else if parameter.style == Style::Brackets
                && let Some(supplied) = arguments.get(argument)
            {
                self.check_member(&parameter.name, supplied, &path)?;
            }
        }
        for field in route.list_exploded_fields() {
            self.check_object(&route.get_body_fields(arguments).get_object(field), &path)?;
        }
        if let Some(body) = &route.body
            && let Some(argument) = &body.argument
            && let Some(supplied) = arguments.get(argument)
        {
            let fields = body.fields.iter().map(String::as_str);
            let declared_names: Vec<_> =
                fields.filter(|field| json::eq_ignore_case(field, self.name)).collect();
            arguments.set(argument, self.bind_body(supplied, &path, &declared_names)?);
        }
        Ok(())
    }

    /// Returns the caller's value. Fails if there is none, or if `supplied` differs from it.
    fn resolve_value(self, supplied: Option<&RawValue>) -> Result<Box<RawValue>, CallError> {
        if let Some(expected) = self.value
            && supplied.is_none_or(|supplied| {
                serde_json::from_str::<String>(supplied.get()).is_ok_and(|text| text == expected)
            })
        {
            return Ok(json::to_raw(expected));
        }
        let path = format!("/{}", self.name);
        Err(CallError::invalid(vec![Violation::new(
            &path,
            "the gateway sets it from your identity",
        )]))
    }

    /// `path` is the location of the bound value relative to `object`.
    fn check_object(self, object: &Object<'_>, path: &[&str]) -> Result<(), CallError> {
        object.iter().try_for_each(|(key, value)| self.check_member(key, value, path))
    }

    fn check_member(self, key: &str, value: &RawValue, path: &[&str]) -> Result<(), CallError> {
        let mut remaining = path.iter();
        if !split_form_key(key)
            .zip(&mut remaining)
            .all(|(segment, name)| json::eq_ignore_case(segment, name))
        {
            return Ok(());
        }
        match remaining.as_slice() {
            [] => self.resolve_value(Some(value)).map(drop),
            // A value that is not an object has no members to check.
            subpath => self.check_object(&Object::parse_or_empty(value.get()), subpath),
        }
    }

    /// `body` is a record or an array of records. `declared_names` are the spellings of the bound name
    /// in the OpenAPI description.
    fn bind_body(
        self,
        body: &RawValue,
        path: &[&str],
        declared_names: &[&str],
    ) -> Result<Box<RawValue>, CallError> {
        if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(body.get()) {
            let items = items.into_iter().map(|item| self.bind_body(item, path, declared_names));
            return Ok(json::to_raw(&items.collect::<Result<Vec<_>, _>>()?));
        }
        let Ok(mut record) = Object::parse(body.get()) else {
            return Ok(body.to_owned());
        };
        self.check_object(&record, path)?;
        for name in declared_names {
            record.set(name, self.resolve_value(None)?);
        }
        Ok(json::to_raw(&record))
    }
}
