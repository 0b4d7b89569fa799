//! JSON objects whose values are decoded on demand from slices of the input.
//!
//! JavaScript hosts emit lone surrogates, which are invalid in a Rust string, so strings are decoded lossily.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, Error, MapAccess, Visitor};
use serde_json::value::RawValue;

/// The maximum size of a payload, in bytes.
pub const INPUT_LIMIT: usize = 64 << 20;

/// A JSON object with decoded keys and undecoded values, in input order.
#[derive(Default)]
pub struct RawObject<'a> {
    pub entries: Vec<(Cow<'a, str>, &'a RawValue)>,
    /// The value itself, if it is a string and not an object.
    pub text: Option<String>,
}

impl<'a> RawObject<'a> {
    pub fn from_value(value: &'a RawValue) -> Option<Self> {
        value.get().starts_with('{').then(|| serde_json::from_str(value.get()).ok())?
    }

    /// Returns the last value of `key`, which is the one that hosts use. Treats `null` as absent.
    pub fn get_value(&self, key: &str) -> Option<&'a RawValue> {
        let (_, value) = self.entries.iter().rfind(|(name, _)| name == key)?;
        (value.get() != "null").then_some(value)
    }

    pub fn get_string(&self, key: &str) -> Option<Cow<'a, str>> {
        parse_string(self.get_value(key)?)
    }

    /// Returns `None` if `key` is absent, and an error if its value is not a string.
    pub fn parse_optional_string(&self, key: &str) -> Result<Option<Cow<'a, str>>, String> {
        self.get_value(key)
            .map(|value| parse_string(value).ok_or_else(|| format!("`{key}` is not a string")))
            .transpose()
    }

    pub fn require_string(&self, key: &str) -> Result<Cow<'a, str>, String> {
        self.parse_optional_string(key)?.ok_or_else(|| format!("`{key}` is missing"))
    }

    pub fn has_string(&self, key: &str, expected: &str) -> bool {
        self.get_string(key).is_some_and(|value| value == expected)
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.get_value(key).is_some_and(|value| value.get() == "true")
    }

    pub fn get_object(&self, key: &str) -> Option<Self> {
        Self::from_value(self.get_value(key)?)
    }

    /// Returns the objects in the array under `key`, skipping elements of other types.
    pub fn get_objects(&self, key: &str) -> Option<Vec<Self>> {
        Some(parse_array(self.get_value(key)?)?.into_iter().filter_map(Self::from_value).collect())
    }
}

pub fn parse_object(bytes: &[u8]) -> Option<RawObject<'_>> {
    serde_json::from_slice(gate_text::strip_bom_bytes(bytes)).ok()
}

pub fn parse_string(value: &RawValue) -> Option<Cow<'_, str>> {
    value
        .get()
        .starts_with('"')
        .then(|| serde_json::from_str(value.get()).ok().map(|LossyString(text)| text))?
}

pub fn parse_array(value: &RawValue) -> Option<Vec<&RawValue>> {
    value.get().starts_with('[').then(|| serde_json::from_str(value.get()).ok())?
}

/// A JSON string in which invalid Unicode is replaced with U+FFFD.
pub struct LossyString<'a>(pub Cow<'a, str>);

impl<'de> Deserialize<'de> for LossyString<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct LossyStringVisitor;
        impl<'de> Visitor<'de> for LossyStringVisitor {
            type Value = LossyString<'de>;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a string")
            }

            fn visit_borrowed_bytes<E: Error>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
                Ok(LossyString(String::from_utf8_lossy(bytes)))
            }

            fn visit_bytes<E: Error>(self, bytes: &[u8]) -> Result<Self::Value, E> {
                Ok(LossyString(String::from_utf8_lossy(bytes).into_owned().into()))
            }
        }
        deserializer.deserialize_bytes(LossyStringVisitor)
    }
}

impl<'de> Deserialize<'de> for RawObject<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct RawObjectVisitor;
        impl<'de> Visitor<'de> for RawObjectVisitor {
            type Value = RawObject<'de>;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
                let mut entries = Vec::new();
                while let Some((LossyString(key), value)) = map.next_entry()? {
                    entries.push((key, value));
                }
                Ok(RawObject { entries, text: None })
            }

            // The `tool_input` of a free-form tool is a string or null, which has no entries.
            fn visit_str<E: Error>(self, text: &str) -> Result<Self::Value, E> {
                Ok(RawObject { entries: Vec::new(), text: Some(text.to_owned()) })
            }

            fn visit_unit<E: Error>(self) -> Result<Self::Value, E> {
                Ok(RawObject::default())
            }
        }
        deserializer.deserialize_any(RawObjectVisitor)
    }
}
