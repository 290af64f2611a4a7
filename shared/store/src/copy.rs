//! A binary COPY in one write. tokio-postgres's own writer sends every 4 kB through a channel,
//! which costs more than encoding them.

use std::pin::pin;

use bytes::{BufMut, BytesMut};
use futures_util::SinkExt;
use tokio_postgres::types::{IsNull, ToSql, Type};
use tokio_postgres::{Client, Error};

pub(crate) struct BinaryCopy(BytesMut);

impl BinaryCopy {
    pub(crate) fn with_capacity(bytes: usize) -> BinaryCopy {
        let mut buffer = BytesMut::with_capacity(bytes);
        buffer.put_slice(b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0");
        BinaryCopy(buffer)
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

    pub(crate) async fn send(mut self, client: &Client, statement: &str) -> Result<(), Error> {
        self.0.put_i16(-1);
        let mut copy = pin!(client.copy_in(statement).await?);
        copy.send(self.0.freeze()).await?;
        copy.finish().await.map(drop)
    }
}
