use std::fmt::Display;

use axum::Json;
use axum::extract::rejection::{JsonRejection, QueryRejection};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use culvert_model::Fault;
use serde_json::json;

/// Answered as `{"error": WHY}`.
pub(crate) struct Failure(pub(crate) StatusCode, pub(crate) String);

impl Failure {
    pub(crate) fn bad_request(why: impl Display) -> Failure {
        Failure(StatusCode::BAD_REQUEST, why.to_string())
    }

    pub(crate) fn not_found(what: &str) -> Failure {
        Failure(StatusCode::NOT_FOUND, format!("there is no such {what}"))
    }

    pub(crate) fn forbidden(why: &str) -> Failure {
        Failure(StatusCode::FORBIDDEN, why.to_owned())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(json!({"error": self.1}))).into_response()
    }
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Failure {
        Failure(StatusCode::SERVICE_UNAVAILABLE, fault.to_string())
    }
}

impl From<QueryRejection> for Failure {
    fn from(rejection: QueryRejection) -> Failure {
        Failure::bad_request(rejection.body_text())
    }
}

impl From<JsonRejection> for Failure {
    fn from(rejection: JsonRejection) -> Failure {
        Failure(rejection.status(), rejection.body_text())
    }
}
