use foldhash::HashMap;

use crate::Text;

/// The state of one partition, by key. It knows which entries a checkpoint must write.
pub struct Keyed<V> {
    entries: HashMap<Text, Entry<V>>,
    changed: Vec<Text>,
}

struct Entry<V> {
    value: V,
    changed: bool,
}

impl<V> Default for Keyed<V> {
    fn default() -> Self {
        Keyed { entries: HashMap::default(), changed: Vec::new() }
    }
}

impl<V> Keyed<V> {
    pub fn get(&self, key: &str) -> Option<&V> {
        self.entries.get(key).map(|entry| &entry.value)
    }

    /// The value for `key`, new if there was none, which the next checkpoint will write.
    pub fn change(&mut self, key: &str) -> &mut V
    where
        V: Default,
    {
        let blank = || Entry { value: V::default(), changed: false };
        let entry = self.entries.entry(key.into()).or_insert_with(blank);
        if !std::mem::replace(&mut entry.changed, true) {
            self.changed.push(key.into());
        }
        &mut entry.value
    }

    /// Puts back what a checkpoint wrote.
    pub fn restore(&mut self, key: &str, value: Option<V>) {
        match value {
            Some(value) => self.entries.insert(key.into(), Entry { value, changed: false }),
            None => self.entries.remove(key),
        };
    }

    pub fn remove(&mut self, key: &str) -> Option<V> {
        let entry = self.entries.remove(key)?;
        self.changed.extend((!entry.changed).then(|| key.into()));
        Some(entry.value)
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&Text, &V)> {
        self.entries.iter().map(|(key, entry)| (key, &entry.value))
    }

    pub fn has_changes(&self) -> bool {
        !self.changed.is_empty()
    }

    /// Hands `save` each entry that changed since the last call, or `None` for one that is gone.
    pub fn save_changes<E>(
        &mut self,
        mut save: impl FnMut(&str, Option<&V>) -> Result<(), E>,
    ) -> Result<(), E> {
        for key in self.changed.drain(..) {
            let entry = self.entries.get_mut(&key).map(|entry| {
                entry.changed = false;
                &entry.value
            });
            save(&key, entry)?;
        }
        Ok(())
    }
}
