//! A binary COPY in large writes. tokio-postgres's own writer sends every 4 kB through a channel,
//! which costs more than encoding them.

use std::pin::pin;

use bytes::{BufMut, BytesMut};
use futures_util::SinkExt;
use tokio_postgres::types::{IsNull, ToSql, Type};
use tokio_postgres::{Client, Error};

/// The server stores one part while the next is encoded.
const PART_BYTES: usize = 128 << 10;

pub(crate) struct BinaryCopy(BytesMut);

impl BinaryCopy {
    pub(crate) async fn send<R>(
        client: &Client,
        statement: &str,
        rows: &[R],
        encode: impl Fn(&mut BinaryCopy, &R),
    ) -> Result<(), Error> {
        let (mut server, mut part) =
            (pin!(client.copy_in(statement).await?), BinaryCopy(BytesMut::new()));
        part.0.put_slice(b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0");
        for row in rows {
            encode(&mut part, row);
            if part.0.len() >= PART_BYTES {
                server.send(part.0.split().freeze()).await?;
                part.0.reserve(PART_BYTES + PART_BYTES / 8);
            }
        }
        part.0.put_i16(-1);
        server.send(part.0.freeze()).await?;
        server.finish().await.map(drop)
    }

    pub(crate) fn row(&mut self, fields: i16) -> &mut Self {
        self.0.put_i16(fields);
        self
    }

    pub(crate) fn field(&mut self, value: impl ToSql, sql_type: &Type) -> &mut Self {
        self.0.put_i32(-1);
        let start = self.0.len();
        // A value that cannot be encoded stays null, and its row is refused like any other.
        match value.to_sql(sql_type, &mut self.0) {
            Ok(IsNull::No) => {
                let length = (self.0.len() - start) as i32;
                self.0[start - 4..start].copy_from_slice(&length.to_be_bytes());
            }
            _ => self.0.truncate(start),
        }
        self
    }
}
