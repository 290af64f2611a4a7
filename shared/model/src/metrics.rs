use std::cmp::Ordering;
use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Text;

/// What a sensor measured.
#[derive(Clone, Serialize)]
#[serde(untagged)]
pub enum Value {
    Long(i64),
    Double(f64),
    Bool(bool),
    Text(Text),
}

impl Value {
    pub fn as_f64(&self) -> Option<f64> {
        match *self {
            Value::Long(number) => Some(number as f64),
            Value::Double(number) => Some(number),
            Value::Bool(_) | Value::Text(_) => None,
        }
    }
}

/// `3` equals `3.0`, as it does in jsonb.
impl PartialEq for Value {
    fn eq(&self, other: &Value) -> bool {
        match (self, other) {
            (Value::Long(a), Value::Long(b)) => a == b,
            (Value::Bool(a), Value::Bool(b)) => a == b,
            (Value::Text(a), Value::Text(b)) => a == b,
            _ => self.as_f64().is_some_and(|number| Some(number) == other.as_f64()),
        }
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Value::Long(number) => number.fmt(f),
            Value::Double(number) => number.fmt(f),
            Value::Bool(flag) => flag.fmt(f),
            Value::Text(text) => text.fmt(f),
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        Value::Text(text.into())
    }
}

impl<'de> Deserialize<'de> for Value {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Value, D::Error> {
        struct Scalar;

        impl Visitor<'_> for Scalar {
            type Value = Value;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a number, a boolean or a string")
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Value, E> {
                Ok(Value::Long(number))
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Value, E> {
                Ok(number.try_into().map_or(Value::Double(number as f64), Value::Long))
            }

            fn visit_f64<E: de::Error>(self, number: f64) -> Result<Value, E> {
                Ok(Value::Double(number))
            }

            /// What JSON has for a double that is no number.
            fn visit_unit<E: de::Error>(self) -> Result<Value, E> {
                Ok(Value::Double(f64::NAN))
            }

            fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Value, E> {
                Ok(Value::Bool(flag))
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Value, E> {
                Ok(text.into())
            }
        }

        from.deserialize_any(Scalar)
    }
}

pub type Metrics = Named<Value>;

/// For each field of a message that is not among its metrics, the reason.
pub type Flags = Named<Text>;

/// A small map in one allocation. Its order is jsonb's, shorter names first, which is cheap to keep.
#[derive(Clone, Debug, PartialEq)]
pub struct Named<V>(Vec<(Text, V)>);

impl<V> Named<V> {
    /// Of entries with one name the last wins. Those that differed from it come second.
    pub fn with_overruled(mut entries: Vec<(Text, V)>) -> (Self, Vec<(Text, V)>)
    where
        V: Clone + PartialEq,
    {
        let mut overruled = Vec::new();
        entries.sort_by(|a, b| order(&a.0, &b.0));
        entries.dedup_by(|later, kept| {
            let is_repeat = order(&later.0, &kept.0).is_eq();
            if is_repeat && later.1 != kept.1 {
                overruled.push(std::mem::replace(kept, later.clone()));
            }
            is_repeat
        });
        (Named(entries), overruled)
    }

    fn search(&self, name: &str) -> Result<usize, usize> {
        self.0.binary_search_by(|(other, _)| order(other, name))
    }

    pub fn get(&self, name: &str) -> Option<&V> {
        self.0.get(self.search(name).ok()?).map(|(_, value)| value)
    }

    /// Returns the value that was replaced.
    pub fn insert(&mut self, name: impl Into<Text>, value: V) -> Option<V> {
        let name = name.into();
        match self.search(&name) {
            Ok(index) => Some(std::mem::replace(&mut self.0[index].1, value)),
            Err(index) => {
                self.0.insert(index, (name, value));
                None
            }
        }
    }

    pub fn remove(&mut self, name: &str) -> Option<V> {
        Some(self.0.remove(self.search(name).ok()?).1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, &V)> {
        self.0.iter().map(|(name, value)| (name, value))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

#[inline]
fn order(a: &str, b: &str) -> Ordering {
    // Most names differ in length or first byte, and so need no call to memcmp.
    (a.len(), a.as_bytes().first()).cmp(&(b.len(), b.as_bytes().first())).then_with(|| a.cmp(b))
}

/// Of entries with one name, the last wins.
impl<V> From<Vec<(Text, V)>> for Named<V> {
    fn from(mut entries: Vec<(Text, V)>) -> Self {
        if !entries.is_sorted_by(|a, b| order(&a.0, &b.0).is_lt()) {
            entries.reverse();
            entries.sort_by(|a, b| order(&a.0, &b.0));
            entries.dedup_by(|a, b| a.0 == b.0);
        }
        Named(entries)
    }
}

impl<V> Default for Named<V> {
    fn default() -> Self {
        Named(Vec::new())
    }
}

impl<V> IntoIterator for Named<V> {
    type Item = (Text, V);
    type IntoIter = std::vec::IntoIter<(Text, V)>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<N: Into<Text>, V> Extend<(N, V)> for Named<V> {
    fn extend<I: IntoIterator<Item = (N, V)>>(&mut self, entries: I) {
        self.0.extend(entries.into_iter().map(|(name, value)| (name.into(), value)));
        *self = std::mem::take(&mut self.0).into();
    }
}

impl<N: Into<Text>, V> FromIterator<(N, V)> for Named<V> {
    fn from_iter<I: IntoIterator<Item = (N, V)>>(entries: I) -> Self {
        let mut named = Named::default();
        named.extend(entries);
        named
    }
}

impl<V: Serialize> Serialize for Named<V> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.iter())
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Named<V> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Entries<V>(PhantomData<V>);

        impl<'de, V: Deserialize<'de>> Visitor<'de> for Entries<V> {
            type Value = Named<V>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Named<V>, A::Error> {
                let mut entries = Vec::new();
                while let Some(entry) = map.next_entry()? {
                    if entries.is_empty() {
                        entries.reserve(8);
                    }
                    entries.push(entry);
                }
                Ok(entries.into())
            }
        }

        from.deserialize_map(Entries(PhantomData))
    }
}
