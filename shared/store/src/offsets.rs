//! The sink's place in the log, stored with the rows that it stands for.

use std::sync::Arc;

use culvert_model::{Fault, OrWait};
use futures_util::join;
use tokio_postgres::types::Type;
use uuid::Uuid;

use crate::Database;
use crate::columns::{Parameter, column};
use crate::connect::DATABASE;

#[derive(Clone)]
pub struct LogPartition {
    pub topic: Arc<str>,
    pub topic_id: Uuid,
    pub number: i32,
}

/// A batch takes a partition from the offset that the sink last saw stored, to `to`.
pub struct Move {
    pub partition: LogPartition,
    pub from: Option<i64>,
    pub to: i64,
}

impl Database {
    /// For each partition, the next offset to read, if any is stored.
    pub async fn offsets(&self, partitions: &[&LogPartition]) -> Result<Vec<Option<i64>>, Fault> {
        let sql = "SELECT topic_id, next_offset
                   FROM unnest($1, $2) WITH ORDINALITY AS wanted (topic, partition, place)
                   LEFT JOIN culvert.offsets USING (topic, partition) ORDER BY place";
        let keys: [Parameter<'_>; 2] = [
            (&column(partitions, |it| &*it.topic), Type::TEXT_ARRAY),
            (&column(partitions, |it| it.number), Type::INT4_ARRAY),
        ];
        let rows = self.client.query_typed(sql, &keys).await.or_wait_for(DATABASE)?;
        (partitions.iter().zip(rows))
            .map(|(LogPartition { topic, topic_id, .. }, row)| {
                match row.get::<_, Option<Uuid>>(0) {
                    Some(stored_id) if stored_id != *topic_id => Err(Fault::fatal(
                        format_args!(
                            "the database holds offsets of an earlier topic called {topic}"
                        ),
                        "To read the new one from its start, run: DELETE FROM culvert.offsets",
                    )),
                    _ => Ok(row.get(1)),
                }
            })
            .collect()
    }

    /// Fails if any offset is not what this sink last saw: the database was restored, or another
    /// sink has taken over.
    pub(crate) async fn move_offsets(&self, moves: &[Move]) -> Result<(), Fault> {
        let partitions = column(moves, |it| &it.partition);
        let (stored, has_moved) = join!(self.offsets(&partitions), self.try_to_move(moves));
        if stored? == column(moves, |it| it.from) && has_moved? {
            return Ok(());
        }
        Err(Fault::waiting_for("its place in the log", "the database's offsets have changed"))
    }

    /// Returns whether every row was still at its old offset once it was locked.
    async fn try_to_move(&self, moves: &[Move]) -> Result<bool, Fault> {
        let moves: Vec<_> = moves.iter().filter(|it| it.from != Some(it.to)).collect();
        if moves.is_empty() {
            return Ok(true);
        }
        let sql = "
            WITH moves AS (SELECT * FROM unnest($1, $2, $3, $4, $5) AS m (topic, partition, topic_id, old, new))
            INSERT INTO culvert.offsets AS held (topic, partition, topic_id, next_offset)
            SELECT topic, partition, topic_id, new FROM moves
            ON CONFLICT (topic, partition) DO UPDATE SET next_offset = excluded.next_offset
            WHERE held.next_offset = (SELECT old FROM moves WHERE (topic, partition) = (held.topic, held.partition))";
        let columns: [Parameter<'_>; 5] = [
            (&column(&moves, |it| &*it.partition.topic), Type::TEXT_ARRAY),
            (&column(&moves, |it| it.partition.number), Type::INT4_ARRAY),
            (&column(&moves, |it| it.partition.topic_id), Type::UUID_ARRAY),
            (&column(&moves, |it| it.from), Type::INT8_ARRAY),
            (&column(&moves, |it| it.to), Type::INT8_ARRAY),
        ];
        let moved = self.client.execute_typed(sql, &columns).await.or_wait_for(DATABASE)?;
        Ok(moved as usize == moves.len())
    }
}
