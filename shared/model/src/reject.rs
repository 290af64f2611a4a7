use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::{Source, Text, avro_record};

/// Why a record is bad. It costs that record, and is never retried.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{reason}")]
pub struct Reject {
    pub code: RejectCode,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RejectCode {
    /// Not what its format allows.
    Malformed,
    /// Readable in more than one way.
    Ambiguous,
    /// Lacks something that a reading needs.
    Incomplete,
    OverLimit,
    NoRoute,
    RefusedByDatabase,
}

impl RejectCode {
    pub const ALL: [RejectCode; 6] = [
        RejectCode::Malformed,
        RejectCode::Ambiguous,
        RejectCode::Incomplete,
        RejectCode::OverLimit,
        RejectCode::NoRoute,
        RejectCode::RefusedByDatabase,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            RejectCode::Malformed => "malformed",
            RejectCode::Ambiguous => "ambiguous",
            RejectCode::Incomplete => "incomplete",
            RejectCode::OverLimit => "over_limit",
            RejectCode::NoRoute => "no_route",
            RejectCode::RefusedByDatabase => "refused_by_database",
        }
    }

    /// A reason may quote the payload, so it is cut short.
    pub fn because(self, reason: impl Display) -> Reject {
        let mut reason = reason.to_string();
        reason.truncate(reason.floor_char_boundary(1000));
        Reject { code: self, reason }
    }
}

/// A record of the rejects topic.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejected {
    pub source: Source,
    /// Which reading of the message; empty for all of it.
    pub part: String,
    pub code: Text,
    pub reason: String,
    pub route: String,
    pub mqtt_topic: String,
    #[serde(with = "serde_bytes")]
    pub payload: Vec<u8>,
    pub payload_size: i64,
    pub resolved: bool,
}

avro_record!(Rejected, "../schemas/rejected.v1.avsc");

impl Rejected {
    pub fn new(source: Source, payload: &[u8], reject: Reject) -> Rejected {
        Rejected {
            source,
            part: String::new(),
            code: reject.code.as_str().into(),
            reason: reject.reason,
            route: String::new(),
            mqtt_topic: String::new(),
            payload: payload.to_vec(),
            payload_size: payload.len() as i64,
            resolved: false,
        }
    }

    /// The same message, set aside by one of its readers for a reason of its own.
    pub fn for_part(&self, part: &str, reject: Reject) -> Rejected {
        let (part, code) = (part.to_owned(), reject.code.as_str().into());
        Rejected { route: part.clone(), part, code, reason: reject.reason, ..self.clone() }
    }

    pub fn key(&self) -> String {
        format!("{}/{}", self.source.ingress, self.source.received_at.0)
    }
}
