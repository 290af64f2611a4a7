//! Samples in order of time, each packed as its difference from the one before: 3 to 8 bytes.

use culvert_model::Time;
use integer_encoding::VarInt;
use serde::{Deserialize, Serialize};

/// What the cover and water rules need of a reading.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Sample {
    pub(crate) at: Time,
    pub(crate) flag: Option<bool>,
    /// In tenths of a degree, from -1800 to 1800.
    pub(crate) tilt: Option<i32>,
    pub(crate) level: Option<Level>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Level {
    /// Too near the sensor to measure.
    Blind,
    Mm(i32),
}

impl Sample {
    /// Of two values for one instant the more alarming wins, in whichever order they come.
    pub(super) fn merged(self, other: Sample) -> Sample {
        let tilt = self.tilt.into_iter().chain(other.tilt).max_by_key(|tilt| (tilt.abs(), *tilt));
        Sample {
            at: self.at,
            flag: self.flag.max(other.flag),
            tilt,
            level: self.level.max(other.level),
        }
    }
}

const HAS_FLAG: u8 = 1;
const IS_OPEN: u8 = 2;
const HAS_TILT: u8 = 4;
const HAS_MM: u8 = 8;
const IS_BLIND: u8 = 16;
const IS_OFF_BEAT: u8 = 32;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(super) struct Ring {
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    /// Found again after a restore.
    #[serde(skip)]
    end: Option<Cursor>,
}

/// What the next sample is a difference from.
#[derive(Clone, Copy, Debug, Default)]
struct Cursor {
    count: usize,
    at: i64,
    beat: i64,
    tilt: i64,
    mm: i64,
}

impl Ring {
    pub(super) fn of(samples: &[Sample]) -> Ring {
        let mut ring = Ring { bytes: Vec::with_capacity(8 * samples.len()), end: None };
        samples.iter().for_each(|sample| ring.push(*sample));
        ring.bytes.shrink_to(ring.bytes.len() + 128);
        ring
    }

    fn end(&mut self) -> Cursor {
        *self.end.get_or_insert_with(|| unpack(&self.bytes, drop))
    }

    pub(super) fn len(&mut self) -> usize {
        self.end().count
    }

    pub(super) fn newest(&mut self) -> Option<Time> {
        (self.len() > 0).then(|| Time(self.end().at))
    }

    pub(super) fn samples(&self) -> Vec<Sample> {
        let mut samples = Vec::with_capacity(self.bytes.len() / 2);
        unpack(&self.bytes, |sample| samples.push(sample));
        samples
    }

    pub(super) fn push(&mut self, Sample { at, flag, tilt, level }: Sample) {
        let mut end = self.end();
        let (mut packed, mut length) = ([0; 31], 1);
        let mut put = |bit: u8, previous: &mut i64, value: i64| {
            length += value
                .wrapping_sub(std::mem::replace(previous, value))
                .encode_var(&mut packed[length..]);
            packed[0] |= bit;
        };
        let beat = at.0.wrapping_sub(std::mem::replace(&mut end.at, at.0));
        if beat != end.beat {
            put(IS_OFF_BEAT, &mut end.beat, beat);
        }
        if let Some(tilt) = tilt {
            put(HAS_TILT, &mut end.tilt, tilt.into());
        }
        match level {
            Some(Level::Mm(mm)) => put(HAS_MM, &mut end.mm, mm.into()),
            Some(Level::Blind) => packed[0] |= IS_BLIND,
            None => {}
        }
        packed[0] |= flag.map_or(0, |is_open| if is_open { HAS_FLAG | IS_OPEN } else { HAS_FLAG });
        if self.bytes.capacity() - self.bytes.len() < length {
            // Doubling would waste a third of all state.
            self.bytes.reserve_exact(128);
        }
        self.bytes.extend_from_slice(&packed[..length]);
        self.end = Some(Cursor { count: end.count + 1, ..end });
    }
}

fn unpack(mut bytes: &[u8], mut each: impl FnMut(Sample)) -> Cursor {
    let mut cursor = Cursor::default();
    while let Some(&head) = bytes.split_off_first() {
        let mut take = |bit: u8, value: &mut i64| {
            let (difference, length) = i64::decode_var(bytes).filter(|_| head & bit != 0)?;
            (*value, bytes) = (value.wrapping_add(difference), &bytes[length..]);
            Some(*value as i32)
        };
        take(IS_OFF_BEAT, &mut cursor.beat);
        let (tilt, mm) = (take(HAS_TILT, &mut cursor.tilt), take(HAS_MM, &mut cursor.mm));
        (cursor.at, cursor.count) = (cursor.at.wrapping_add(cursor.beat), cursor.count + 1);
        let level = mm.map(Level::Mm).or((head & IS_BLIND != 0).then_some(Level::Blind));
        each(Sample {
            at: Time(cursor.at),
            flag: (head & HAS_FLAG != 0).then_some(head & IS_OPEN != 0),
            tilt,
            level,
        });
    }
    cursor
}
