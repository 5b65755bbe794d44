//! One `oneOf`, `anyOf` or `allOf` at a schema's root makes model APIs reject a whole request. The
//! branches' properties move to the root, and its `description` states the alternatives.

use serde_json::value::RawValue;

use super::references::parse_definition_reference;
use crate::json::{self, Empty, Object};

const REJECTED_AT_ROOT: [&str; 6] = ["oneOf", "anyOf", "allOf", "$ref", "not", "enum"];
/// Bounds the work on branching or cyclic references. Branches beyond it are left unconstrained.
const MAX_BRANCHES: usize = 200;

/// The constraints that every object satisfies if a schema accepts it.
#[derive(Default)]
struct Shape {
    /// A value matches at least one of its property's schemas.
    properties: Vec<(String, Vec<Box<RawValue>>)>,
    required: Vec<String>,
    is_closed: bool,
}

struct ShapeReader<'a> {
    root: &'a Object<'a>,
    hidden_arguments: &'a [&'a str],
    remaining_branches: usize,
    choices: Vec<String>,
}

/// `keeps_schemas` is false if a reference may point into a removed keyword. Then every property gets
/// the empty schema.
pub(super) fn flatten_root<'a>(
    mut root: Object<'a>,
    keeps_schemas: bool,
    hidden_arguments: &[&str],
) -> Object<'a> {
    if REJECTED_AT_ROOT.iter().all(|keyword| root.get(keyword).is_none()) {
        return root;
    }
    let mut reader = ShapeReader {
        root: &root,
        hidden_arguments,
        remaining_branches: MAX_BRANCHES,
        choices: Vec::new(),
    };
    let shape = reader.read_shape(&root);
    let mut sentences = reader.choices;
    if let Some(original) = root.get_str("description") {
        sentences.insert(0, original.into());
    }
    let description = sentences.join(" ");

    let mut properties = Object::default();
    for (name, schemas) in &shape.properties {
        properties
            .set(name, if keeps_schemas { build_any_of(schemas) } else { json::to_raw(&Empty {}) });
    }
    root.retain(|keyword| {
        matches!(keyword, "type" | "title" | "$schema")
            || (keeps_schemas && matches!(keyword, "$defs" | "definitions"))
    });
    root.set("properties", json::to_raw(&properties));
    if !shape.required.is_empty() {
        root.set("required", json::to_raw(&shape.required));
    }
    if shape.is_closed {
        root.set("additionalProperties", RawValue::FALSE.to_owned());
    }
    if !description.is_empty() {
        root.set("description", json::to_raw(&description));
    }
    root
}

fn build_any_of(schemas: &[Box<RawValue>]) -> Box<RawValue> {
    match schemas {
        [only] => only.clone(),
        _ => json::to_raw(&std::collections::BTreeMap::from([("anyOf", schemas)])),
    }
}

impl ShapeReader<'_> {
    fn read_shape(&mut self, schema: &Object<'_>) -> Shape {
        let Some(remaining) = self.remaining_branches.checked_sub(1) else {
            return Shape::default();
        };
        self.remaining_branches = remaining;
        let mut shape = Shape {
            properties: schema
                .get_object("properties")
                .iter()
                .map(|(name, schema)| (name.to_owned(), vec![schema.to_owned()]))
                .collect(),
            required: schema.get_as("required").ok().flatten().unwrap_or_default(),
            is_closed: schema
                .get("additionalProperties")
                .is_some_and(|others| others.get() == "false")
                && schema.get("patternProperties").is_none(),
        };
        shape.required.retain(|name| !self.hidden_arguments.contains(&name.as_str()));
        let root = self.root;
        let reference =
            schema.get_str("$ref").filter(|reference| reference.matches('/').count() == 2);
        if let Some((section, name)) = reference.as_deref().and_then(parse_definition_reference) {
            shape.intersect(self.read_shape(&root.get_object(section).get_object(name)));
        }
        let mut read_branches = |keyword| {
            schema
                .get_array(keyword)
                .iter()
                .map(|branch| self.read_shape(&Object::parse_or_empty(branch.get())))
                .collect::<Vec<_>>()
        };
        let conjuncts = read_branches("allOf");
        let alternatives =
            [("exactly one", read_branches("oneOf")), ("at least one", read_branches("anyOf"))];
        for part in conjuncts {
            shape.intersect(part);
        }
        for (quantifier, branches) in
            alternatives.into_iter().filter(|(_, branches)| !branches.is_empty())
        {
            let descriptions: Vec<_> = branches.iter().map(Shape::describe_required).collect();
            self.choices.push(format!("Give {quantifier} of: {}.", descriptions.join("; ")));
            shape.intersect(Shape::from_alternatives(&branches));
        }
        shape
    }
}

impl Shape {
    /// Adds the constraints of `other`. If both have a property, the schema of either one is valid.
    fn intersect(&mut self, other: Self) {
        for (name, schemas) in other.properties {
            match self.properties.iter_mut().find(|(existing, _)| *existing == name) {
                Some((_, existing))
                    if existing.iter().any(|schema| matches!(schema.get(), "{}" | "true")) =>
                {
                    *existing = schemas;
                }
                Some(_) => {}
                None => self.properties.push((name, schemas)),
            }
        }
        let added: Vec<_> =
            other.required.into_iter().filter(|name| !self.required.contains(name)).collect();
        self.required.extend(added);
        self.is_closed |= other.is_closed;
    }

    /// Returns the constraints that are satisfied whichever of `branches` matches.
    fn from_alternatives(branches: &[Self]) -> Self {
        let mut common =
            Self { is_closed: branches.iter().all(|branch| branch.is_closed), ..Self::default() };
        for (name, _) in branches.iter().flat_map(|branch| &branch.properties) {
            if common.get_property_schemas(name).is_none() {
                common.properties.push((name.clone(), Self::collect_schemas(branches, name)));
            }
        }
        let first = branches.iter().take(1).flat_map(|first| &first.required);
        common.required = first
            .filter(|name| branches.iter().all(|branch| branch.required.contains(name)))
            .cloned()
            .collect();
        common
    }

    /// Returns the distinct schemas that `branches` have for the property `name`.
    fn collect_schemas(branches: &[Self], name: &str) -> Vec<Box<RawValue>> {
        // An open branch without the property accepts any value for it.
        let is_unconstrained = branches
            .iter()
            .any(|branch| !branch.is_closed && branch.get_property_schemas(name).is_none());
        let empty_schema = is_unconstrained.then(|| json::to_raw(&Empty {}));
        let declared =
            branches.iter().filter_map(|branch| branch.get_property_schemas(name)).flatten();
        let mut schemas: Vec<Box<RawValue>> = Vec::new();
        for schema in declared.chain(&empty_schema) {
            if schemas.iter().all(|existing| existing.get() != schema.get()) {
                schemas.push(schema.clone());
            }
        }
        schemas
    }

    fn get_property_schemas(&self, name: &str) -> Option<&[Box<RawValue>]> {
        self.properties
            .iter()
            .find_map(|(existing, schemas)| (existing == name).then_some(&**schemas))
    }

    /// Lists the required properties, such as `kind="file" and path`.
    fn describe_required(&self) -> String {
        let describe_property = |name: &String| {
            let schema = self
                .get_property_schemas(name)
                .and_then(|schemas| Object::parse(schemas.first()?.get()).ok());
            schema
                .as_ref()
                .and_then(|schema| schema.get("const"))
                .map_or_else(|| name.clone(), |value| format!("{name}={value}"))
        };
        if self.required.is_empty() {
            "nothing more".to_owned()
        } else {
            self.required.iter().map(describe_property).collect::<Vec<_>>().join(" and ")
        }
    }
}
