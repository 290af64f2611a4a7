//! Entries sorted on disk, and given back a key at a time.

use std::io::{self, Read, Write};

use culvert_model::Time;
use extsort::{ExternalSorter, PushExternalSorter, Sortable};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Entry {
    pub(crate) name: culvert_model::Text,
    pub(crate) time: Time,
    /// What the caller has to know of it, and sorts by within a key.
    pub(crate) kind: u8,
    pub(crate) offset: i64,
    pub(crate) partition: i32,
    pub(crate) value: Vec<u8>,
}

impl Sortable for Entry {
    fn encode<W: Write>(&self, to: &mut W) -> io::Result<()> {
        let lengths = [self.name.len(), self.value.len()].map(|length| length as i64);
        for number in [
            self.time.0,
            self.kind.into(),
            self.offset,
            self.partition.into(),
            lengths[0],
            lengths[1],
        ] {
            to.write_all(&number.to_ne_bytes())?;
        }
        to.write_all(self.name.as_bytes()).and_then(|()| to.write_all(&self.value))
    }

    fn decode<R: Read>(from: &mut R) -> io::Result<Entry> {
        let mut numbers = [[0; 8]; 6];
        from.read_exact(numbers.as_flattened_mut())?;
        let [time, kind, offset, partition, name, value] = numbers.map(i64::from_ne_bytes);
        let [mut name, mut value] = [name, value].map(|length| vec![0; length as usize]);
        from.read_exact(&mut name).and_then(|()| from.read_exact(&mut value))?;
        let name = culvert_model::Text::from_utf8_lossy(&name);
        Ok(Entry {
            name,
            time: Time(time),
            kind: kind as u8,
            offset,
            partition: partition as i32,
            value,
        })
    }
}

pub(crate) struct Sorter(PushExternalSorter<Entry, fn(&Entry, &Entry) -> std::cmp::Ordering>);

impl Sorter {
    pub(crate) fn for_about(entries: u64) -> Sorter {
        // Each segment is an open file.
        let segment = (entries / 400).max(100_000) as usize;
        Sorter(
            ExternalSorter::new()
                .with_segment_size(segment)
                .with_heap_iter_segment_count(4)
                .pushed_by(Entry::cmp as _),
        )
    }

    pub(crate) fn push(&mut self, entry: Entry) -> anyhow::Result<()> {
        self.0.push(entry).map_err(no_room)
    }

    pub(crate) fn for_each_key(
        self,
        mut each: impl FnMut(Vec<Entry>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (sorted, mut group) = (self.0.done().map_err(no_room)?, Vec::<Entry>::new());
        let progress = crate::logs::progress("comparing", sorted.sorted_count());
        for entry in progress.wrap_iter(sorted) {
            let entry = entry?;
            if group
                .first()
                .is_some_and(|first| (first.time, &first.name) != (entry.time, &entry.name))
            {
                each(std::mem::take(&mut group))?;
            }
            group.push(entry);
        }
        if group.is_empty() { Ok(()) } else { each(group) }
    }
}

fn no_room(error: io::Error) -> anyhow::Error {
    anyhow::anyhow!(
        "sorting in {}: {error}; TMPDIR chooses another directory",
        std::env::temp_dir().display()
    )
}
