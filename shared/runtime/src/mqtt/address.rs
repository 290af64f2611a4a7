use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fmt, io};

use bytes::Bytes;
use culvert_model::{Fault, OrWait};
use futures_util::{SinkExt, StreamExt, TryStreamExt, future};
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{ClientRequestBuilder, Message};
use tokio_util::io::{CopyToBytes, InspectReader, SinkWriter, StreamReader};
use url::{Position, Url};

use crate::config::Broker;

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

pub(crate) struct Address {
    host: String,
    port: u16,
    pub(crate) is_tls: bool,
    /// Without its credentials.
    websocket: Option<String>,
    pub(super) username: String,
    pub(super) password: String,
}

impl Address {
    /// Its errors do not quote the URL, which may hold a password.
    pub(crate) fn parse(url: &str) -> Result<Address, String> {
        let refuse = |why: &dyn fmt::Display| {
            format!("an MQTT url must read mqtt://HOST:PORT, or have mqtts, ws or wss ({why})")
        };
        let url = Url::parse(url.trim()).map_err(|error| refuse(&error))?;
        let (is_tls, is_websocket, usual_port) = match url.scheme() {
            "mqtt" | "tcp" => (false, false, 1883),
            "mqtts" | "ssl" | "tls" => (true, false, 8883),
            "ws" => (false, true, 80),
            "wss" => (true, true, 443),
            _ => return Err(refuse(&"it has another scheme")),
        };
        let host = url.host_str().ok_or_else(|| refuse(&"it has no host"))?;
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Ok(Address {
            host: host.trim_matches(['[', ']']).to_owned(),
            port: url.port().unwrap_or(usual_port),
            is_tls,
            websocket: is_websocket
                .then(|| format!("{}://{}", url.scheme(), &url[Position::BeforeHost..])),
            username: decoded(url.username()),
            password: decoded(url.password().unwrap_or_default()),
        })
    }

    /// Whether a read gives one record or frame, however many have come.
    pub(super) fn is_layered(&self) -> bool {
        self.is_tls || self.websocket.is_some()
    }

    pub(super) async fn connect(
        &self,
        broker: &Broker,
        has_heard: Arc<AtomicBool>,
    ) -> Result<Box<dyn Stream>, Fault> {
        let socket = TcpStream::connect((self.host.as_str(), self.port)).await.or_wait_for(self)?;
        socket.set_nodelay(true).or_wait_for(self)?;
        let socket = InspectReader::new(socket, move |_| has_heard.store(true, Relaxed));
        let stream: Box<dyn Stream> = if self.is_tls {
            let tls = broker.tls_files().connector()?.build().or_wait_for(self)?;
            // OpenSSL would otherwise make two system calls for every message.
            let socket = tokio::io::BufReader::with_capacity(256 << 10, socket);
            let tls = tokio_native_tls::TlsConnector::from(tls);
            Box::new(tls.connect(&self.host, socket).await.or_wait_for(self)?)
        } else {
            Box::new(socket)
        };
        let Some(url) = &self.websocket else { return Ok(stream) };
        let request =
            ClientRequestBuilder::new(url.parse().or_wait_for(self)?).with_sub_protocol("mqtt");
        let limits =
            WebSocketConfig::default().max_message_size(None).max_frame_size(Some(1 << 29));
        let opening = tokio_tungstenite::client_async_with_config(request, stream, Some(limits));
        let (frames_out, frames_in) = opening.await.or_wait_for(self)?.0.split();
        let bytes_in = frames_in
            .try_filter(|frame| future::ready(frame.is_binary()))
            .map_ok(Message::into_data);
        let bytes_out = (frames_out.sink_map_err(io::Error::other))
            .with(|bytes: Bytes| future::ok::<_, io::Error>(Message::Binary(bytes)));
        Ok(Box::new(tokio::io::join(
            StreamReader::new(bytes_in.map_err(io::Error::other)),
            SinkWriter::new(CopyToBytes::new(bytes_out)),
        )))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the MQTT broker at {}:{}", self.host, self.port)
    }
}
