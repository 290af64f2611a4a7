use std::sync::{Arc, Mutex};

use futures_util::StreamExt;
use tokio_postgres::{AsyncMessage, Client, NoTls, SimpleQueryMessage};

use super::{Server, Site, eventually, stack};

impl Site {
    /// A connection that has run `sql`, and keeps its locks until it is dropped.
    pub(crate) fn hold(&self, sql: &str) -> Client {
        self.runtime.block_on(async {
            let (client, socket) =
                tokio_postgres::connect(&self.database_url(), NoTls).await.unwrap();
            tokio::spawn(socket);
            client.batch_execute(sql).await.map(|()| client).unwrap()
        })
    }

    /// The payloads of the notifications on a channel, as they come.
    pub(crate) fn listen(&self, channel: &str) -> Arc<Mutex<Vec<String>>> {
        let (payloads, url, listen) =
            (Arc::new(Mutex::new(Vec::new())), self.database_url(), format!("LISTEN {channel}"));
        let heard = payloads.clone();
        std::thread::spawn(move || {
            culvert_runtime::process::runtime().unwrap().block_on(async {
                let (client, mut socket) = tokio_postgres::connect(&url, NoTls).await.unwrap();
                tokio::spawn(async move {
                    (client.batch_execute(&listen).await, std::future::pending::<()>().await)
                });
                let mut messages =
                    futures_util::stream::poll_fn(|context| socket.poll_message(context));
                while let Some(Ok(AsyncMessage::Notification(notice))) = messages.next().await {
                    heard.lock().unwrap().push(notice.payload().to_owned());
                }
            });
        });
        payloads
    }

    fn server_url(&self) -> String {
        let own =
            |server: &Server| format!("postgresql://culvert@127.0.0.1:{}/postgres", server.port);
        self.postgres.as_ref().map_or_else(|| stack("DATABASE_URL"), own)
    }

    pub(crate) fn database_url(&self) -> String {
        format!("{}/{}", self.server_url().rsplit_once('/').unwrap().0, self.name)
    }

    /// Runs SQL outside the site's database.
    pub(crate) fn administer(&self, sql: &str) {
        self.query(&self.server_url(), sql).unwrap();
    }

    /// The rows, a line each, with `|` between columns.
    #[track_caller]
    pub(crate) fn sql(&self, sql: &str) -> String {
        self.query(&self.database_url(), sql).unwrap()
    }

    fn query(&self, url: &str, sql: &str) -> Result<String, tokio_postgres::Error> {
        self.runtime.block_on(async {
            let mut config: tokio_postgres::Config = url.parse()?;
            let (client, socket) = config.options("-c timezone=UTC").connect(NoTls).await?;
            let socket = tokio::spawn(socket);
            let messages = client.simple_query(sql).await;
            drop(client);
            _ = socket.await;
            let line = |message: &SimpleQueryMessage| {
                let SimpleQueryMessage::Row(row) = message else { return None };
                Some(
                    (0..row.len())
                        .map(|column| row.get(column).unwrap_or(""))
                        .collect::<Vec<_>>()
                        .join("|"),
                )
            };
            Ok(messages?.iter().filter_map(line).collect::<Vec<_>>().join("\n"))
        })
    }

    /// Waits until the query gives these rows.
    #[track_caller]
    pub(crate) fn expect(&self, sql: &str, rows: &str) {
        struct Shown(Result<String, tokio_postgres::Error>);
        impl Drop for Shown {
            fn drop(&mut self) {
                if std::thread::panicking() {
                    eprintln!("the query last gave {:?}", self.0);
                }
            }
        }
        let mut last = Shown(Ok(String::new()));
        eventually(&format!("{rows:?} from {sql}"), || {
            last.0 = self.query(&self.database_url(), sql);
            last.0.as_deref().ok() == Some(rows)
        });
    }

    #[track_caller]
    pub(crate) fn expect_readings(&self, count: usize) {
        self.expect("SELECT count(*) FROM culvert.observations", &count.to_string());
    }

    #[track_caller]
    pub(crate) fn await_at_least(&self, readings: usize) {
        self.expect(&format!("SELECT count(*) >= {readings} FROM culvert.observations"), "t");
    }

    /// Differs if any row has been written again, even with the same values.
    pub(crate) fn row_versions(&self) -> String {
        let of = |table| {
            format!("SELECT count(*), sum(hashtext(xmin::text || ctid::text)) FROM culvert.{table}")
        };
        self.sql(&["observations", "latest", "alerts", "rejects"].map(of).join(";"))
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        _ = self.query(&self.server_url(), &format!("DROP DATABASE {} WITH (FORCE)", self.name));
    }
}
