//! The requests of SensorThings 1.1.

use std::time::Duration;

use culvert_model::{Fault, OrWait};
use culvert_runtime::Config;
use reqwest::header::LOCATION;
use reqwest::{Client, Method, RequestBuilder, Response};
use serde_json::{Value, json};

pub(crate) const NAME: &str = "the SensorThings server";

/// Long, since a request that is given up on may yet be carried out.
const TIMEOUT: Duration = Duration::from_mins(5);

pub(crate) struct Server {
    base: String,
    http: Client,
}

/// As in `Things(7)`. An id is a number or text, as the server likes.
pub(crate) fn entity(collection: &str, id: &Value) -> String {
    match id.as_str() {
        Some(text) => format!("{collection}('{}')", text.replace('\'', "''")),
        None => format!("{collection}({id})"),
    }
}

pub(crate) fn link(id: &Value) -> Value {
    json!({"@iot.id": id})
}

impl Server {
    pub(crate) fn new(config: &Config) -> Result<Server, Fault> {
        let base = config.sensorthings.base().ok_or_else(|| {
            Fault::fatal("no SensorThings server is configured", "Set sensorthings.url")
        })?;
        let base = if base.ends_with("/v1.1") { base } else { format!("{base}/v1.1") };
        let http =
            config.sensorthings.client()?.connect_timeout(Duration::from_secs(10)).timeout(TIMEOUT);
        Ok(Server { base, http: http.build().or_wait_for(NAME)? })
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}/{path}", self.base))
    }

    pub(crate) async fn get(&self, path: &str, query: &[(&str, &str)]) -> Result<Value, Fault> {
        answer(self.request(Method::GET, path).query(query)).await?.json().await.or_wait_for(NAME)
    }

    /// Every page. The server's own links may name a host that it has only behind its proxy.
    pub(crate) async fn list(
        &self,
        path: &str,
        filter: &str,
        select: &str,
    ) -> Result<Vec<Value>, Fault> {
        let mut all = Vec::new();
        loop {
            let skip = all.len().to_string();
            let query = [
                ("$filter", filter),
                ("$select", select),
                ("$orderby", "id"),
                ("$top", "10000"),
                ("$count", "false"),
                ("$skip", &skip),
            ];
            let mut page = self.get(path, &query).await?;
            let has_more = page["@iot.nextLink"].is_string();
            let Value::Array(items) = page["value"].take() else {
                return Err(Fault::waiting_for(
                    NAME,
                    format_args!("{path} is no list of entities"),
                ));
            };
            let is_last = items.is_empty() || !has_more;
            all.extend(items);
            if is_last {
                return Ok(all);
            }
        }
    }

    /// Returns the new entity's id.
    pub(crate) async fn create(&self, collection: &str, body: &Value) -> Result<Value, Fault> {
        let response = answer(self.request(Method::POST, collection).json(body)).await?;
        let location = response.headers().get(LOCATION).and_then(|it| it.to_str().ok());
        let id = location.and_then(|it| it.rsplit_once('(')?.1.strip_suffix(')'));
        let id =
            id.ok_or_else(|| Fault::waiting_for(NAME, "it did not say what it had created"))?;
        Ok(id.parse::<i64>().map_or_else(|_| id.trim_matches('\'').into(), Value::from))
    }

    /// For each row, the new observation's link or an error.
    pub(crate) async fn create_observations(&self, arrays: &Value) -> Result<Vec<String>, Fault> {
        answer(self.request(Method::POST, "CreateObservations").json(arrays))
            .await?
            .json()
            .await
            .or_wait_for(NAME)
    }

    pub(crate) async fn patch(&self, entity: &str, body: &Value) -> Result<(), Fault> {
        answer(self.request(Method::PATCH, entity).json(body)).await.map(drop)
    }

    pub(crate) async fn delete(&self, entity: &str) -> Result<(), Fault> {
        answer(self.request(Method::DELETE, entity)).await.map(drop)
    }
}

async fn answer(request: RequestBuilder) -> Result<Response, Fault> {
    let (http, request) = request.build_split();
    let request = request.map_err(reqwest::Error::without_url).or_wait_for(NAME)?;
    let asked = format!("{} {}", request.method(), request.url().path());
    let response =
        http.execute(request).await.map_err(reqwest::Error::without_url).or_wait_for(NAME)?;
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let why = response.json::<Value>().await.unwrap_or_default();
    Err(Fault::waiting_for(
        NAME,
        format!(
            "it answered {status} to {asked} {:.200}",
            why["message"].as_str().unwrap_or_default()
        )
        .trim_end(),
    ))
}
