//! The few packets that Culvert uses, in either protocol version.

use bytes::{Buf, Bytes, BytesMut};
use rumqttc::mqttbytes::{self as bytes3, v4 as v3};
use rumqttc::v5::mqttbytes::{self as bytes5, v5};

use crate::config::MqttVersion;

/// The protocol's own. A smaller limit would block, or lose, all that follows a large message.
const MAX_PACKET_BYTES: usize = 268_435_455;

pub(super) const KEEP_ALIVE_SECONDS: u16 = 30;

#[derive(Clone, Default)]
pub struct Publish {
    pub topic: Bytes,
    pub payload: Bytes,
    /// Zero at QoS 0.
    pub id: u16,
    pub duplicate: bool,
    pub retained: bool,
}

pub enum Incoming {
    Connected(Accepted),
    Publish(Publish),
    Ack(u16),
    /// In place of an acknowledgement.
    TooLarge(u16),
    /// For each filter, the QoS that was granted or why none was.
    Subscribed(Vec<Result<u8, String>>),
    Unsubscribed,
    Pong,
    Other,
}

#[derive(Default)]
pub struct Accepted {
    pub has_session: bool,
    /// Seconds, where the broker keeps a session for less than it was asked to.
    pub session_expiry: Option<u32>,
    pub keep_alive: Option<u16>,
    /// How many messages may await their acknowledgement.
    pub window: Option<u16>,
    pub max_packet_bytes: Option<u32>,
}

pub enum Outgoing<'a> {
    Connect { client_id: &'a str, username: &'a str, password: &'a str, is_persistent: bool },
    Subscribe(&'a [String]),
    Unsubscribe(&'a [String]),
    Publish(Publish),
    Ack(u16),
    Ping,
    Disconnect,
}

/// `None` until a whole packet is there. An error ends the connection.
pub(super) fn read(version: MqttVersion, bytes: &mut BytesMut) -> Result<Option<Incoming>, String> {
    match version {
        MqttVersion::V3 => match v3::Packet::read(bytes, MAX_PACKET_BYTES) {
            Err(bytes3::Error::InsufficientBytes(_)) => Ok(None),
            packet => from_v3(packet.map_err(|error| error.to_string())?).map(Some),
        },
        // How a broker that knows only 3.1.1 refuses version 5.
        MqttVersion::V5 if bytes.starts_with(&[0x20, 2]) => Err(ONLY_V3.to_owned()),
        // Mosquitto's answer to a message over its limit, with a code that PUBACK does not have.
        MqttVersion::V5 if let [0x40, 3, high, low, 0x95, ..] = bytes[..] => {
            bytes.advance(5);
            Ok(Some(Incoming::TooLarge(u16::from_be_bytes([high, low]))))
        }
        MqttVersion::V5 => match v5::Packet::read(bytes, None) {
            Err(bytes5::Error::InsufficientBytes(_)) => Ok(None),
            packet => from_v5(packet.map_err(|error| error.to_string())?).map(Some),
        },
    }
}

pub(super) const ONLY_V3: &str = "it does not speak MQTT 5";

fn refused(code: impl std::fmt::Debug) -> String {
    let code = format!("{code:?}");
    let is_login = ["NotAuthorized", "BadUserNamePassword"].contains(&code.as_str());
    let why = if is_login { "authentication failed" } else { "it refused to connect" };
    format!("{why}: {code}")
}

fn from_v3(packet: v3::Packet) -> Result<Incoming, String> {
    Ok(match packet {
        v3::Packet::Publish(v3::Publish { topic, payload, pkid, dup, retain, .. }) => {
            Incoming::Publish(Publish {
                topic: topic.into(),
                payload,
                id: pkid,
                duplicate: dup,
                retained: retain,
            })
        }
        v3::Packet::PubAck(ack) => Incoming::Ack(ack.pkid),
        v3::Packet::UnsubAck(_) => Incoming::Unsubscribed,
        v3::Packet::PingResp => Incoming::Pong,
        v3::Packet::ConnAck(v3::ConnAck {
            code: v3::ConnectReturnCode::Success,
            session_present,
        }) => Incoming::Connected(Accepted { has_session: session_present, ..Accepted::default() }),
        v3::Packet::ConnAck(refusal) => return Err(refused(refusal.code)),
        v3::Packet::SubAck(ack) => {
            Incoming::Subscribed(Vec::from_iter(ack.return_codes.iter().map(|code| match code {
                v3::SubscribeReasonCode::Success(qos) => Ok(*qos as u8),
                refusal => Err(format!("{refusal:?}")),
            })))
        }
        _ => Incoming::Other,
    })
}

fn from_v5(packet: v5::Packet) -> Result<Incoming, String> {
    Ok(match packet {
        v5::Packet::Publish(v5::Publish { topic, payload, pkid, dup, retain, .. }) => {
            Incoming::Publish(Publish {
                topic,
                payload,
                id: pkid,
                duplicate: dup,
                retained: retain,
            })
        }
        v5::Packet::PubAck(v5::PubAck { pkid, reason, .. }) => match reason {
            v5::PubAckReason::Success | v5::PubAckReason::NoMatchingSubscribers => {
                Incoming::Ack(pkid)
            }
            refusal => return Err(format!("it refused a message: {refusal:?}")),
        },
        v5::Packet::ConnAck(v5::ConnAck { code, session_present, properties }) => match code {
            v5::ConnectReturnCode::Success => Incoming::Connected(Accepted {
                has_session: session_present,
                session_expiry: properties.as_ref().and_then(|it| it.session_expiry_interval),
                window: properties.as_ref().and_then(|it| it.receive_max),
                max_packet_bytes: properties.as_ref().and_then(|it| it.max_packet_size),
                keep_alive: properties.and_then(|it| it.server_keep_alive),
            }),
            v5::ConnectReturnCode::UnsupportedProtocolVersion => return Err(ONLY_V3.to_owned()),
            refusal => return Err(refused(refusal)),
        },
        v5::Packet::UnsubAck(_) => Incoming::Unsubscribed,
        v5::Packet::PingResp(_) => Incoming::Pong,
        v5::Packet::SubAck(ack) => {
            Incoming::Subscribed(Vec::from_iter(ack.return_codes.iter().map(|code| match code {
                v5::SubscribeReasonCode::Success(qos) => Ok(*qos as u8),
                refusal => Err(format!("{refusal:?}")),
            })))
        }
        v5::Packet::Disconnect(v5::Disconnect { reason_code, .. }) => match reason_code {
            v5::DisconnectReasonCode::SessionTakenOver => {
                return Err(
                    "another client has this client_id; each ingress needs its own".to_owned()
                );
            }
            reason => return Err(format!("it disconnected: {reason:?}")),
        },
        _ => Incoming::Other,
    })
}

pub(super) fn write(
    version: MqttVersion,
    packet: Outgoing<'_>,
    bytes: &mut BytesMut,
) -> Result<(), String> {
    match version {
        MqttVersion::V3 => {
            to_v3(packet).write(bytes, MAX_PACKET_BYTES).map_err(|error| error.to_string())
        }
        MqttVersion::V5 => to_v5(packet).write(bytes, None).map_err(|error| error.to_string()),
    }
    .map(drop)
}

const SUBSCRIBE_ID: u16 = 1;
const UNSUBSCRIBE_ID: u16 = 2;

fn to_v3(packet: Outgoing<'_>) -> v3::Packet {
    use bytes3::QoS::{AtLeastOnce, AtMostOnce};
    match packet {
        Outgoing::Connect { client_id, username, password, is_persistent } => {
            v3::Packet::Connect(v3::Connect {
                keep_alive: KEEP_ALIVE_SECONDS,
                clean_session: !is_persistent,
                login: (!username.is_empty()).then(|| v3::Login::new(username, password)),
                ..v3::Connect::new(client_id)
            })
        }
        Outgoing::Subscribe(paths) => {
            let filters =
                paths.iter().map(|path| v3::SubscribeFilter::new(path.clone(), AtLeastOnce));
            v3::Packet::Subscribe(v3::Subscribe { pkid: SUBSCRIBE_ID, filters: filters.collect() })
        }
        Outgoing::Unsubscribe(paths) => v3::Packet::Unsubscribe(v3::Unsubscribe {
            pkid: UNSUBSCRIBE_ID,
            topics: paths.to_vec(),
        }),
        Outgoing::Publish(Publish { topic, payload, id, duplicate, retained }) => {
            v3::Packet::Publish(v3::Publish {
                topic: String::from_utf8_lossy(&topic).into_owned(),
                qos: if id == 0 { AtMostOnce } else { AtLeastOnce },
                payload,
                pkid: id,
                dup: duplicate,
                retain: retained,
            })
        }
        Outgoing::Ack(id) => v3::Packet::PubAck(v3::PubAck::new(id)),
        Outgoing::Ping => v3::Packet::PingReq,
        Outgoing::Disconnect => v3::Packet::Disconnect,
    }
}

fn to_v5(packet: Outgoing<'_>) -> v5::Packet {
    use bytes5::QoS::{AtLeastOnce, AtMostOnce};
    match packet {
        Outgoing::Connect { client_id, username, password, is_persistent } => {
            let properties = v5::ConnectProperties {
                session_expiry_interval: is_persistent.then_some(u32::MAX),
                // What is in this window is out of the broker's short queue.
                receive_maximum: Some(u16::MAX),
                ..v5::ConnectProperties::new()
            };
            let connect = v5::Connect {
                keep_alive: KEEP_ALIVE_SECONDS,
                client_id: client_id.to_owned(),
                clean_start: !is_persistent,
                properties: Some(properties),
            };
            v5::Packet::Connect(
                connect,
                None,
                (!username.is_empty()).then(|| v5::Login::new(username, password)),
            )
        }
        Outgoing::Subscribe(paths) => {
            let filters = paths.iter().map(|path| v5::Filter {
                retain_forward_rule: v5::RetainForwardRule::Never,
                ..v5::Filter::new(path, AtLeastOnce)
            });
            v5::Packet::Subscribe(v5::Subscribe {
                pkid: SUBSCRIBE_ID,
                filters: filters.collect(),
                properties: None,
            })
        }
        Outgoing::Unsubscribe(paths) => v5::Packet::Unsubscribe(v5::Unsubscribe {
            pkid: UNSUBSCRIBE_ID,
            filters: paths.to_vec(),
            properties: None,
        }),
        Outgoing::Publish(Publish { topic, payload, id, duplicate, retained }) => {
            v5::Packet::Publish(v5::Publish {
                qos: if id == 0 { AtMostOnce } else { AtLeastOnce },
                topic,
                payload,
                pkid: id,
                dup: duplicate,
                retain: retained,
                properties: None,
            })
        }
        Outgoing::Ack(id) => v5::Packet::PubAck(v5::PubAck::new(id, None)),
        Outgoing::Ping => v5::Packet::PingReq(v5::PingReq),
        Outgoing::Disconnect => v5::Packet::Disconnect(v5::Disconnect::new(
            v5::DisconnectReasonCode::NormalDisconnection,
        )),
    }
}
