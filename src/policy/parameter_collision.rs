//! The members of an exploded OpenAPI object are sent as top-level parameters. One could therefore
//! override another argument after the schema and the rules have checked it.

use serde_json::value::RawValue;

use crate::catalog::operation::{ParameterLocation, Route, split_form_key};
use crate::catalog::{Tool, Violation};
use crate::error::CallError;
use crate::json::{self, Object};

/// An object with an unpaired surrogate in a key cannot be parsed for binding or encoding.
pub(super) fn check_keys(arguments: &RawValue) -> Result<(), CallError> {
    if json::has_unpaired_surrogate_key(arguments.get()) {
        let message = "a key holds half a surrogate pair; send Unicode";
        return Err(CallError::invalid(vec![Violation::new("", message)]));
    }
    Ok(())
}

/// The query and the form body count as one namespace, because many frameworks merge them.
pub(super) fn check_parameters(
    tool: &Tool,
    route: &Route,
    arguments: &RawValue,
) -> Result<(), CallError> {
    let arguments = Object::parse_or_empty(arguments.get());
    let query_parameters =
        route.parameters.iter().filter(|parameter| parameter.r#in == ParameterLocation::Query);
    let exploded_parameters = query_parameters.clone().filter(|parameter| parameter.is_exploded());
    let form = route.body.as_ref().filter(|body| body.is_form());
    // Set if one argument contains the whole form.
    let form_argument = form.and_then(|form| form.argument.as_deref());
    if form_argument.is_none()
        && route.list_exploded_fields().next().is_none()
        && exploded_parameters
            .clone()
            .all(|parameter| arguments.get_object(parameter.argument()).is_empty())
    {
        return Ok(());
    }

    let definition = Object::parse_or_empty(tool.get_definition()?.get());
    let input_schema = definition.get_object("inputSchema");
    let argument_schemas = input_schema.get_object("properties");
    let (_, fixed_query) = route.split_path();
    let mut names: Vec<_> = query_parameters.map(|parameter| &*parameter.name).collect();
    names.extend(fixed_query.split('&').filter_map(|pair| pair.split('=').next()));
    let mut objects: Vec<_> = exploded_parameters
        .map(|parameter| ExplodedObject::new(parameter.argument(), &arguments, &argument_schemas))
        .collect();
    let Some(form) = form else { return check_collisions(&names, &objects) };

    let record = route.get_body_fields(&arguments);
    let form_schema = form_argument.map(|name| argument_schemas.get_object(name));
    let field_schemas = match &form_schema {
        Some(schema) => schema.get_object("properties"),
        None => argument_schemas.clone(),
    };
    for field in route.list_exploded_fields() {
        objects.push(ExplodedObject::new(field, &record, &field_schemas));
    }
    names.extend(form.fields.iter().map(String::as_str));
    names.extend(field_schemas.iter().map(|(name, _)| name));
    if let Some(name) = form_argument {
        let mut members = record.clone();
        members.retain(|key| !form.fields.iter().any(|field| field == key));
        objects.push(ExplodedObject { name, declared_keys: Vec::new(), members });
    }
    check_collisions(&names, &objects)
}

/// An object whose members are sent as separate parameters.
struct ExplodedObject<'a> {
    /// The argument or form field that contains it.
    name: &'a str,
    /// The `properties` of its schema.
    declared_keys: Vec<String>,
    members: Object<'a>,
}

impl<'a> ExplodedObject<'a> {
    fn new(name: &'a str, parent: &'a Object<'_>, schemas: &Object<'_>) -> Self {
        let schema = schemas.get_object(name);
        let declared_keys =
            schema.get_object("properties").iter().map(|(key, _)| key.into()).collect();
        Self { name, declared_keys, members: parent.get_object(name) }
    }

    fn list_supplied_keys(&self) -> impl Iterator<Item = &str> {
        self.members.iter().map(|(key, _)| key)
    }

    fn list_all_keys(&self) -> impl Iterator<Item = &str> {
        self.list_supplied_keys().chain(self.declared_keys.iter().map(String::as_str))
    }
}

/// Fails if a member of one of `objects` collides with one of `names` or with a key of another object.
fn check_collisions(names: &[&str], objects: &[ExplodedObject<'_>]) -> Result<(), CallError> {
    for object in objects.iter().filter(|object| !object.members.is_empty()) {
        let other_objects = objects.iter().filter(|other| !std::ptr::eq(*other, object));
        let other_names = names.iter().copied().filter(|&name| name != object.name);
        let reserved_keys: foldhash::HashSet<_> = other_names
            .chain(other_objects.flat_map(ExplodedObject::list_all_keys))
            .map(normalize_key)
            .collect();
        for key in object.list_supplied_keys() {
            if reserved_keys.contains(&normalize_key(key)) {
                return Err(CallError::invalid(vec![Violation::new(
                    &format!("/{}/{key}", object.name),
                    "the API would take it for another argument; give it as that, or leave it out",
                )]));
            }
        }
    }
    Ok(())
}

/// Returns the first path segment of `key`, case-folded.
fn normalize_key(key: &str) -> String {
    json::fold_case(split_form_key(key).next().unwrap_or(key))
}
