//! `culvert import`: a Cedalo `kafka-bridge.json` as Culvert's configuration.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::PathBuf;

use anyhow::{Context, anyhow, bail, ensure};
use culvert_model::Filter;
use culvert_runtime::Config;
use encoding_rs_io::DecodeReaderBytes;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::output;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The bridge's kafka-bridge.json
    file: PathBuf,
    /// Only the entry of this name, where they go to different Kafka clusters
    #[arg(long, value_name = "NAME")]
    connection: Option<String>,
}

/// Keys that the bridge's schema does not have.
type Others = Map<String, Value>;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Bridge {
    #[serde(default)]
    name: String,
    connection: Connection,
    topic_mappings: Vec<TopicMapping>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Connection {
    brokers: Vec<String>,
    client_id: Option<String>,
    #[serde(default)]
    ssl: Value,
    sasl: Option<Sasl>,
    #[serde(flatten)]
    others: Others,
}

#[derive(PartialEq, Deserialize)]
struct Sasl {
    mechanism: String,
    username: String,
    password: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TopicMapping {
    #[serde(default)]
    name: String,
    kafka_topic: String,
    mqtt_topics: Vec<String>,
    #[serde(flatten)]
    others: Others,
}

pub(crate) fn execute(Arguments { file, connection }: Arguments) -> anyhow::Result<()> {
    let mut bridges = read(&file).with_context(|| file.display().to_string())?;
    let names = Vec::from_iter(bridges.iter().map(|it| format!("{:?}", it.name))).join(", ");
    bridges.retain(|it| connection.as_ref().is_none_or(|name| name.eq_ignore_ascii_case(&it.name)));
    let Some(Bridge { connection: first, .. }) = bridges.first() else {
        bail!("there is no such entry; the file has [{names}]")
    };
    let is_same = |it: &Connection| {
        (&it.brokers, &it.ssl, &it.sasl) == (&first.brokers, &first.ssl, &first.sasl)
    };
    ensure!(
        bridges.iter().all(|it| is_same(&it.connection)),
        "an ingress writes to one Kafka cluster; import each of {names} with --connection"
    );

    let mut notes = BTreeSet::from([
        "The bridge ran inside the broker: set mqtt.url, and a login, to reach it.".to_owned(),
    ]);
    let (kafka, routes) = (kafka(first, &mut notes)?, routes(&bridges, &mut notes)?);
    // With an id of its own, so that the ingress of each entry keeps its own session.
    let client_id =
        format!("culvert-bridge-{}", bridges[0].name.replace(|c: char| !c.is_alphanumeric(), "-"));
    let config = toml::to_string(
        &json!({"mqtt": {"client_id": client_id}, "kafka": kafka, "routes": routes}),
    )?;
    Config::check_text(&config).map_err(anyhow::Error::msg)?;
    let comments = notes.iter().map(|note| format!("# {}", output::plain(note)));
    output::lines(comments.chain([String::new(), config.trim_end().to_owned()]))
}

fn read(file: &std::path::Path) -> anyhow::Result<Vec<Bridge>> {
    let mut text = String::new();
    DecodeReaderBytes::new(std::fs::File::open(file)?).read_to_string(&mut text)?;
    let text = text.trim_start_matches('\u{feff}').trim();
    ensure!(
        text.starts_with(['{', '[']),
        "it is not JSON; for a list of assets, run `culvert assets import`"
    );
    let bridges = if text.starts_with('{') {
        serde_json::from_str(text).map(|one| vec![one])
    } else {
        serde_json::from_str(text)
    };
    bridges.map_err(|error| anyhow!(culvert_runtime::config::without_values(&error.to_string())))
}

fn kafka(
    Connection { brokers, client_id, ssl, sasl, .. }: &Connection,
    notes: &mut BTreeSet<String>,
) -> anyhow::Result<Value> {
    ensure!(!brokers.is_empty(), "connection.brokers is empty");
    ensure!(
        ssl.is_null() || ssl.is_boolean() || ssl.is_object(),
        "connection.ssl is true, false or an object"
    );
    let mut kafka = json!({"brokers": brokers.join(","), "tls": ssl.is_object() || *ssl == true});
    for (key, file) in ssl.as_object().into_iter().flatten().filter(|(_, file)| !file.is_null()) {
        match key.as_str() {
            "caFile" | "certFile" | "keyFile" => kafka[key.replace("File", "_file")] = file.clone(),
            _ => _ = notes.insert(explanation(key)),
        }
    }
    if let Some(Sasl { mechanism, username, password }) = sasl {
        (kafka["sasl_mechanism"], kafka["username"], kafka["password"]) =
            (json!(mechanism), json!(username), json!(password));
        notes.insert(
            "This file holds the SASL password. kafka.password_file can keep it elsewhere."
                .to_owned(),
        );
    }
    if let Some(client_id) = client_id {
        kafka["properties"] = json!({"client.id": client_id});
    }
    Ok(kafka)
}

fn routes(bridges: &[Bridge], notes: &mut BTreeSet<String>) -> anyhow::Result<Vec<Value>> {
    let mut routes = Vec::new();
    for Bridge { connection, topic_mappings, others, .. } in bridges {
        let of_mappings = topic_mappings.iter().flat_map(|it| it.others.keys());
        notes.extend(
            others
                .keys()
                .chain(connection.others.keys())
                .chain(of_mappings)
                .map(|key| explanation(key)),
        );
        if connection.client_id != bridges[0].connection.client_id {
            notes.insert(
                "clientId: the entries share one producer, which has the first one's.".to_owned(),
            );
        }
        for TopicMapping { name, kafka_topic, mqtt_topics, .. } in topic_mappings {
            for filter in mqtt_topics {
                let parsed: Filter =
                    filter.parse().map_err(|why| anyhow!("mapping {name:?}: {why}"))?;
                ensure!(
                    parsed.level_names().next().is_none(),
                    "mapping {name:?}: Culvert would read the braces in {filter:?} as a wildcard"
                );
                routes.push(json!({
                    "name": format!("{} {name}", routes.len() + 1).trim(),
                    "filter": filter,
                    "kafka_topics": [kafka_topic],
                }));
            }
        }
    }
    ensure!(!routes.is_empty(), "there is no topic mapping, so nothing would be forwarded");
    Ok(routes)
}

fn explanation(key: &str) -> String {
    let why = match key {
        "queueSize" => {
            "nothing is dropped. What Kafka cannot take waits on disk, up to spool.max_size, and then at the broker."
        }
        "allowAutoTopicCreation" => {
            "ingress creates a missing topic itself where its Kafka user may, and otherwise waits for it."
        }
        "retryPublishMinDelay" | "retryPublishMaxDelay" => {
            "a message is always retried, with backoff, until Kafka has it."
        }
        _ => "the bridge has no such key, and it was left out.",
    };
    format!("{key}: {why}")
}
