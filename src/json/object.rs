//! One level of a JSON object: its members in order, with each value as unparsed text.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserializer, MapAccess, Visitor};
use serde::{Deserialize, Serialize, Serializer};
use serde_json::value::RawValue;

#[derive(Clone, Debug, Default)]
pub(crate) struct Object<'a> {
    members: Vec<(Cow<'a, str>, Cow<'a, RawValue>)>,
}

/// A string that borrows from the input unless it contains an escape.
#[derive(Debug, Deserialize)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub(crate) Cow<'a, str>);

impl<'a> Object<'a> {
    pub(crate) fn parse(json: &'a str) -> serde_json::Result<Self> {
        serde_json::from_str(json)
    }

    /// Returns an empty object if `json` is not an object. For input that is already validated, or in
    /// which any other type means "no members".
    pub(crate) fn parse_or_empty(json: &'a str) -> Self {
        Self::parse(json).unwrap_or_default()
    }

    pub(crate) fn get(&self, key: &str) -> Option<&RawValue> {
        self.iter().find_map(|(name, value)| (name == key).then_some(value))
    }

    /// Deserializes the member `key`. A `null` counts as absent.
    pub(crate) fn get_as<'s, T: Deserialize<'s>>(
        &'s self,
        key: &str,
    ) -> serde_json::Result<Option<T>> {
        self.get(key).map_or(Ok(None), |value| serde_json::from_str(value.get()))
    }

    /// Returns the member `key`, if it is a string.
    pub(crate) fn get_str(&self, key: &str) -> Option<Cow<'_, str>> {
        self.get_as::<Text<'_>>(key).ok().flatten().map(|text| text.0)
    }

    /// Returns the member `key`, or an empty object if it is absent or not an object.
    pub(crate) fn get_object(&self, key: &str) -> Object<'_> {
        self.get_as(key).ok().flatten().unwrap_or_default()
    }

    /// Returns the items of the member `key`, or none if it is not an array.
    pub(crate) fn get_array(&self, key: &str) -> Vec<&RawValue> {
        self.get_as(key).ok().flatten().unwrap_or_default()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Replaces the member `key` in place, or appends it.
    pub(crate) fn set(&mut self, key: &'a str, value: Box<RawValue>) {
        match self.members.iter_mut().find(|(name, _)| name == key) {
            Some((_, existing)) => *existing = Cow::Owned(value),
            None => self.members.push((Cow::Borrowed(key), Cow::Owned(value))),
        }
    }

    /// Removes every member named `key`, and returns the last one's value, as a parser would.
    pub(crate) fn take(&mut self, key: &str) -> Option<Cow<'a, RawValue>> {
        let removed = self.members.extract_if(.., |(name, _)| name == key);
        removed.last().map(|(_, value)| value)
    }

    /// Removes the member `key` and parses it. Returns an empty object if it is absent or `null`.
    pub(crate) fn take_object(&mut self, key: &str) -> serde_json::Result<Self> {
        let object = match self.take(key) {
            None => None,
            Some(Cow::Borrowed(value)) => serde_json::from_str(value.get())?,
            Some(Cow::Owned(value)) => {
                serde_json::from_str::<Option<Object<'_>>>(value.get())?.map(Object::into_owned)
            }
        };
        Ok(object.unwrap_or_default())
    }

    /// Replaces each value for which `edit` returns a replacement.
    pub(crate) fn replace_values(
        &mut self,
        edit: impl Fn(&str, &RawValue) -> Option<Box<RawValue>>,
    ) {
        for (name, value) in &mut self.members {
            if let Some(replacement) = edit(name, value) {
                *value = Cow::Owned(replacement);
            }
        }
    }

    pub(crate) fn retain(&mut self, predicate: impl Fn(&str) -> bool) {
        self.members.retain(|(name, _)| predicate(name));
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.members.iter().map(|(name, value)| (&**name, &**value))
    }

    /// Returns the approximate serialized length in bytes.
    pub(crate) fn estimate_size(&self) -> usize {
        self.iter().map(|(name, value)| name.len() + value.get().len() + 4).sum()
    }

    pub(crate) fn into_owned(self) -> Object<'static> {
        let into_owned_member = |(name, value): (Cow<'_, str>, Cow<'_, RawValue>)| {
            (Cow::Owned(name.into_owned()), Cow::Owned(value.into_owned()))
        };
        Object { members: self.members.into_iter().map(into_owned_member).collect() }
    }
}

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Object<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct ObjectVisitor;

        impl<'de> Visitor<'de> for ObjectVisitor {
            type Value = Object<'de>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Self::Value, M::Error> {
                let mut members = Vec::new();
                while let Some((Text(name), value)) = map.next_entry::<_, &RawValue>()? {
                    members.push((name, Cow::Borrowed(value)));
                }
                Ok(Object { members })
            }
        }

        deserializer.deserialize_map(ObjectVisitor)
    }
}

/// Returns the value at `path`, a sequence of object keys, within `value`.
pub(crate) fn get_at_path(
    value: &RawValue,
    path: impl IntoIterator<Item: AsRef<str>>,
) -> Option<&RawValue> {
    path.into_iter().try_fold(value, |parent, key| {
        match Object::parse(parent.get()).ok()?.take(key.as_ref())? {
            Cow::Borrowed(child) => Some(child),
            Cow::Owned(_) => None,
        }
    })
}
