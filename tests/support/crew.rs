//! The other end of a webhook.

use std::net::TcpListener;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use serde_json::Value;

use super::{eventually, free_port};

#[derive(Clone)]
pub(crate) struct Request {
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

#[derive(Clone, Default)]
pub(crate) struct Crew {
    pub(crate) url: String,
    accepted: Arc<Mutex<Vec<Request>>>,
    is_down: Arc<AtomicBool>,
}

impl Crew {
    pub(crate) fn new() -> Crew {
        let address = format!("127.0.0.1:{}", free_port());
        let listener = TcpListener::bind(&address).unwrap();
        listener.set_nonblocking(true).unwrap();
        let crew = Crew { url: format!("http://{address}/"), ..Crew::default() };
        let Crew { accepted, is_down, .. } = crew.clone();
        let answer = move |headers, body| async move {
            if is_down.load(Relaxed) {
                return StatusCode::SERVICE_UNAVAILABLE;
            }
            accepted.lock().unwrap().push(Request { headers, body });
            StatusCode::OK
        };
        std::thread::spawn(move || {
            culvert_runtime::process::runtime().unwrap().block_on(async {
                let listener = tokio::net::TcpListener::from_std(listener).unwrap();
                axum::serve(listener, axum::Router::new().fallback(answer)).await
            })
        });
        crew
    }

    pub(crate) fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, Relaxed);
    }

    pub(crate) fn requests(&self) -> Vec<Request> {
        self.accepted.lock().unwrap().clone()
    }

    pub(crate) fn bodies(&self) -> Vec<Value> {
        self.requests().iter().map(|it| serde_json::from_str(&it.body).unwrap()).collect()
    }

    /// Each notice as `TYPE KIND SENSOR`, sorted.
    pub(crate) fn notices(&self) -> Vec<String> {
        let line = |it: &Value| {
            let parts = [&it["type"], &it["data"]["kind"], &it["data"]["sensor_id"]];
            parts.map(|part| part.as_str().unwrap()).join(" ")
        };
        let mut notices: Vec<_> = self.bodies().iter().map(line).collect();
        notices.sort();
        notices
    }

    /// Waits for as many notices, which must then be these.
    #[track_caller]
    pub(crate) fn expect(&self, notices: &[&str]) {
        eventually(&format!("{notices:?}"), || self.requests().len() >= notices.len());
        let mut expected = notices.to_vec();
        expected.sort_unstable();
        assert_eq!(self.notices(), expected);
    }
}
