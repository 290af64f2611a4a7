use std::fmt;

use culvert_model::{Fault, OrWait};
use native_tls::{Certificate, TlsConnector};
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use url::Url;

use crate::config::Broker;

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<S: AsyncRead + AsyncWrite + Unpin + Send> Stream for S {}

pub(crate) struct Address {
    host: String,
    port: u16,
    is_tls: bool,
    pub(super) username: String,
    pub(super) password: String,
}

impl Address {
    /// Its errors do not quote the URL, which may hold a password.
    pub(crate) fn parse(url: &str) -> Result<Address, String> {
        let refuse = |why: &dyn fmt::Display| {
            format!("an MQTT url must read mqtt://HOST:PORT or mqtts://HOST:PORT ({why})")
        };
        let url = Url::parse(url.trim()).map_err(|error| refuse(&error))?;
        let is_tls = match url.scheme() {
            "mqtt" | "tcp" => false,
            "mqtts" | "ssl" | "tls" => true,
            _ => return Err(refuse(&"it has another scheme")),
        };
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        Ok(Address {
            host: url
                .host_str()
                .ok_or_else(|| refuse(&"it has no host"))?
                .trim_matches(['[', ']'])
                .to_owned(),
            port: url.port().unwrap_or(if is_tls { 8883 } else { 1883 }),
            is_tls,
            username: decoded(url.username()),
            password: decoded(url.password().unwrap_or_default()),
        })
    }

    pub(super) async fn connect(&self, broker: &Broker) -> Result<Box<dyn Stream>, Fault> {
        let socket = TcpStream::connect((self.host.as_str(), self.port)).await.or_wait_for(self)?;
        socket.set_nodelay(true).or_wait_for(self)?;
        if !self.is_tls {
            return Ok(Box::new(socket));
        }
        let mut tls = TlsConnector::builder();
        if let Some(file) = &broker.ca_file {
            let what = file.display();
            let pem = std::fs::read(file).or_wait_for(&what)?;
            tls.disable_built_in_roots(true);
            for certificate in Certificate::stack_from_pem(&pem).or_wait_for(&what)? {
                tls.add_root_certificate(certificate);
            }
        }
        let tls = tokio_native_tls::TlsConnector::from(tls.build().or_wait_for(self)?);
        Ok(Box::new(tls.connect(&self.host, socket).await.or_wait_for(self)?))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the MQTT broker at {}:{}", self.host, self.port)
    }
}
