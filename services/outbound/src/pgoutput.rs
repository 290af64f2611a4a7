//! Version 1 of PostgreSQL's logical replication messages, with values as text.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Buf;
use culvert_model::{Fault, RowChange, Time};
use culvert_store::UserTable;

/// 2000-01-01, from which PostgreSQL counts.
const EPOCH: Time = Time(946_684_800_000_000);

pub(crate) struct Decoder<'t> {
    table: &'t UserTable,
    relations: HashMap<u32, Relation>,
    transaction: Transaction,
}

#[derive(Clone, Copy, Default)]
struct Transaction {
    commit_lsn: u64,
    committed_at: Time,
    changes: u64,
}

pub(crate) struct Relation {
    pub(crate) schema: String,
    pub(crate) table: String,
    columns: Vec<Column>,
}

pub(crate) struct Column {
    pub(crate) name: String,
    pub(crate) type_oid: u32,
    is_in_identity: bool,
}

pub(crate) struct Change<'a> {
    pub(crate) operation: RowChange,
    pub(crate) relation: &'a Relation,
    /// Those that the log holds. `None` is null.
    pub(crate) values: Vec<(&'a Column, Option<&'a str>)>,
    transaction: Transaction,
}

impl Change<'_> {
    pub(crate) fn committed_at(&self) -> Time {
        self.transaction.committed_at
    }

    /// The same each time that the change is published, and rising in the order of the changes.
    pub(crate) fn id(&self) -> String {
        format!("{:016X}-{:010}", self.transaction.commit_lsn, self.transaction.changes)
    }
}

#[derive(Clone, Copy)]
enum Datum<'a> {
    Null,
    /// A large value that the update left alone.
    Unchanged,
    Text(&'a str),
}

impl<'t> Decoder<'t> {
    pub(crate) fn new(table: &'t UserTable) -> Decoder<'t> {
        Decoder { table, relations: HashMap::new(), transaction: Transaction::default() }
    }

    pub(crate) fn read<'a>(&'a mut self, bytes: &'a [u8]) -> Result<Option<Change<'a>>, Fault> {
        self.parse(bytes)
            .ok_or_else(|| Fault::waiting_for("the slot", "a change is not pgoutput in UTF-8"))
    }

    fn parse<'a>(&'a mut self, mut bytes: &'a [u8]) -> Option<Option<Change<'a>>> {
        let bytes = &mut bytes;
        let operation = match bytes.try_get_u8().ok()? {
            b'B' => {
                let (commit_lsn, micros) = (bytes.try_get_u64().ok()?, bytes.try_get_u64().ok()?);
                self.transaction = Transaction {
                    commit_lsn,
                    committed_at: EPOCH + Duration::from_micros(micros),
                    changes: 0,
                };
                return Some(None);
            }
            b'R' => {
                self.relations.insert(bytes.try_get_u32().ok()?, relation(bytes, self.table)?);
                return Some(None);
            }
            b'I' => RowChange::Insert,
            b'U' => RowChange::Update,
            b'D' => RowChange::Delete,
            _ => return Some(None),
        };
        let relation = self.relations.get(&bytes.try_get_u32().ok()?)?;
        // The old row, if there is one, comes first, and so fills in what the new one leaves out.
        let mut row = vec![Datum::Unchanged; relation.columns.len()];
        while let Ok(kind) = bytes.try_get_u8() {
            let count = bytes.try_get_u16().ok()?.into();
            for (column, held) in relation.columns.iter().zip(&mut row).take(count) {
                match datum(bytes)? {
                    Datum::Unchanged => {}
                    _ if kind == b'K' && !column.is_in_identity => {}
                    datum => *held = datum,
                }
            }
        }
        let known = relation.columns.iter().zip(row).filter_map(|(column, datum)| match datum {
            Datum::Null => Some((column, None)),
            Datum::Unchanged => None,
            Datum::Text(text) => Some((column, Some(text))),
        });
        self.transaction.changes += 1;
        let transaction = self.transaction;
        Some(Some(Change { operation, relation, values: known.collect(), transaction }))
    }
}

fn relation(bytes: &mut &[u8], known: &UserTable) -> Option<Relation> {
    let (schema, table, _replica_identity) = (name(bytes)?, name(bytes)?, bytes.try_get_u8().ok()?);
    let column = |bytes: &mut &[u8]| {
        let (flags, name, type_oid) =
            (bytes.try_get_u8().ok()?, name(bytes)?, bytes.try_get_u32().ok()?);
        let _type_modifier = bytes.try_get_i32().ok()?;
        // A domain is written as the type under it.
        let type_oid = known.column(&name).map_or(type_oid, |at| known.columns[at].base_oid);
        Some(Column { name, type_oid, is_in_identity: flags & 1 == 1 })
    };
    let columns = (0..bytes.try_get_u16().ok()?).map(|_| column(bytes)).collect::<Option<_>>()?;
    Some(Relation { schema, table, columns })
}

fn name(bytes: &mut &[u8]) -> Option<String> {
    let name = std::ffi::CStr::from_bytes_until_nul(bytes).ok()?.to_str().ok()?.to_owned();
    bytes.advance(name.len() + 1);
    Some(name)
}

fn datum<'a>(bytes: &mut &'a [u8]) -> Option<Datum<'a>> {
    Some(match bytes.try_get_u8().ok()? {
        b'n' => Datum::Null,
        b'u' => Datum::Unchanged,
        _ => {
            let length = bytes.try_get_u32().ok()? as usize;
            Datum::Text(str::from_utf8(bytes.split_off(..length)?).ok()?)
        }
    })
}
