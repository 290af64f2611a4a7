//! TLS that is set up only once the server has agreed to it. Loading the system's roots takes a
//! megabyte, and longer than most commands.

use std::convert::Infallible;
use std::sync::Arc;

use futures_util::future::BoxFuture;
use native_tls::TlsConnectorBuilder;
use postgres_native_tls::{TlsConnector, TlsStream};
use tokio_postgres::Socket;
use tokio_postgres::tls::{MakeTlsConnect, TlsConnect};

#[derive(Clone)]
pub(crate) struct Tls(pub(crate) Arc<TlsConnectorBuilder>);

pub(crate) struct Handshake {
    tls: Tls,
    host: String,
}

impl MakeTlsConnect<Socket> for Tls {
    type Stream = TlsStream<Socket>;
    type TlsConnect = Handshake;
    type Error = Infallible;

    fn make_tls_connect(&mut self, host: &str) -> Result<Handshake, Infallible> {
        Ok(Handshake { tls: self.clone(), host: host.to_owned() })
    }
}

impl TlsConnect<Socket> for Handshake {
    type Stream = TlsStream<Socket>;
    type Error = native_tls::Error;
    type Future = BoxFuture<'static, Result<TlsStream<Socket>, native_tls::Error>>;

    fn connect(self, socket: Socket) -> Self::Future {
        let Handshake { tls, host } = self;
        Box::pin(async move { TlsConnector::new(tls.0.build()?, &host).connect(socket).await })
    }
}
