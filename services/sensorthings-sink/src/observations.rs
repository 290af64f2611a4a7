//! Makes the server hold each value of a batch once.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use culvert_model::{Fault, RejectCode, Rejected, Text, Time, Value as Measured};
use culvert_store::{Change, Operation};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::{Value, json};

use crate::catalogue::{Catalogue, Place};
use crate::server::{self, Server, entity, link};

const ROWS_PER_REQUEST: usize = 500;
const READERS: usize = 4;

/// Times further apart are read back apart, so that one old reading does not bring all between.
const LONGEST_STEP: Duration = Duration::from_hours(2);

const COMPONENTS: [&str; 5] =
    ["phenomenonTime", "resultTime", "result", "resultQuality", "FeatureOfInterest/id"];

pub(crate) struct Placed {
    pub(crate) change: Change,
    pub(crate) place: Place,
}

/// One sensor's values, by time and metric.
type ByKey<T> = BTreeMap<(Time, Text), T>;

struct Held {
    id: Value,
    datastream: Value,
    result: Option<Measured>,
    quality: Value,
    /// Kept as `resultTime`, so that the later of two messages wins on a replay too.
    received_at: Time,
}

struct Missing<'a> {
    datastream: Value,
    row: Value,
    metric: Text,
    change: &'a Change,
}

/// `batch` is sorted by sensor, each in log order. Returns the count of changes, and the refusals.
pub(crate) async fn reconcile(
    server: &Server,
    catalogue: &mut Catalogue,
    batch: &[Placed],
) -> Result<(usize, Vec<Rejected>), Fault> {
    let sensors: Vec<_> =
        batch.chunk_by(|a, b| a.change.reading.sensor_id == b.change.reading.sensor_id).collect();
    let reads: Vec<_> =
        sensors.iter().map(|changes| read_back(server, catalogue, changes)).collect();
    let all_held: Vec<_> = stream::iter(reads).buffered(READERS).try_collect().await?;

    let (mut places, mut missing, mut mended) = (HashMap::new(), Vec::new(), 0);
    for (changes, mut held) in sensors.into_iter().zip(all_held) {
        for (key, wanted) in wanted(changes, &held) {
            let mut surplus = held.remove(&key).unwrap_or_default();
            if let Some((Placed { change, place }, value)) = wanted {
                if !places.contains_key(&place.id) {
                    places.insert(&place.id, catalogue.ensure_place(server, place).await?);
                }
                let ((thing, feature), (time, metric)) = (&places[&place.id], key);
                let datastream = catalogue
                    .ensure_datastream(
                        server,
                        (&place.id, thing),
                        &change.reading.sensor_id,
                        (&metric, value),
                    )
                    .await?;
                let (received_at, flags) =
                    (change.source.received_at.to_string(), &change.reading.flags);
                let quality = json!((!flags.is_empty()).then_some(flags));
                match surplus
                    .iter()
                    .position(|it| it.datastream == datastream)
                    .map(|at| surplus.remove(at))
                {
                    Some(kept)
                        if kept.result.as_ref() == Some(value) && kept.quality == quality => {}
                    Some(kept) => {
                        let update = json!({
                            "result": value,
                            "resultTime": received_at,
                            "resultQuality": quality,
                        });
                        server.patch(&entity("Observations", &kept.id), &update).await?;
                        mended += 1;
                    }
                    None => missing.push(Missing {
                        datastream,
                        row: json!([time.to_string(), received_at, value, quality, feature]),
                        metric,
                        change,
                    }),
                }
            }
            // Stored twice, retracted, or under an asset that the sensor turns out not to have been in.
            for Held { id, .. } in surplus {
                server.delete(&entity("Observations", &id)).await?;
                mended += 1;
            }
        }
    }
    missing.sort_by_cached_key(|it| it.datastream.to_string());
    let mut refused = Vec::new();
    for rows in missing.chunks(ROWS_PER_REQUEST) {
        refused.extend(post(server, rows).await?);
    }
    Ok((mended + missing.len() - refused.len(), refused))
}

async fn read_back(
    server: &Server,
    catalogue: &Catalogue,
    changes: &[Placed],
) -> Result<ByKey<Vec<Held>>, Fault> {
    let mut times = Vec::from_iter(changes.iter().map(|it| it.change.reading.observed_at));
    times.sort_unstable();
    let (datastreams, mut held) =
        (catalogue.datastreams(&changes[0].change.reading.sensor_id), ByKey::<Vec<_>>::new());
    let runs = times.chunk_by(|earlier, later| later.since(*earlier) <= LONGEST_STEP);
    let reads: Vec<_> = runs.flat_map(|run| datastreams.iter().map(move |it| (run, it))).collect();
    for (run, datastream) in reads {
        let filter =
            format!("phenomenonTime ge {} and phenomenonTime le {}", run[0], run[run.len() - 1]);
        let path = format!("{}/Observations", entity("Datastreams", &datastream.id));
        for mut found in
            server.list(&path, &filter, "id,phenomenonTime,resultTime,result,resultQuality").await?
        {
            let time = |name: &str| found[name].as_str()?.parse::<Time>().ok();
            let (Some(observed_at), received_at) =
                (time("phenomenonTime"), time("resultTime").unwrap_or_default())
            else {
                continue;
            };
            let (id, result) =
                (found["@iot.id"].take(), serde_json::from_value(found["result"].take()).ok());
            held.entry((observed_at, datastream.metric.clone())).or_default().push(Held {
                id,
                datastream: datastream.id.clone(),
                result,
                quality: found["resultQuality"].take(),
                received_at,
            });
        }
    }
    Ok(held)
}

/// What each value that the changes touch should come to. `None` is no observation.
fn wanted<'a>(
    changes: &'a [Placed],
    held: &ByKey<Vec<Held>>,
) -> ByKey<Option<(&'a Placed, &'a Measured)>> {
    fn keys_at<T>(map: &ByKey<T>, time: Time) -> Vec<(Time, Text)> {
        map.range((time, Text::default())..)
            .map(|(key, _)| key)
            .take_while(|key| key.0 == time)
            .cloned()
            .collect()
    }
    let mut wanted = ByKey::<Option<(&Placed, _)>>::new();
    for placed @ Placed { change: Change { operation, source, reading }, .. } in changes {
        let time = reading.observed_at;
        if *operation != Operation::Merge {
            wanted.extend(
                [keys_at(held, time), keys_at(&wanted, time)]
                    .concat()
                    .into_iter()
                    .map(|key| (key, None)),
            );
        }
        for (metric, value) in reading.metrics.iter() {
            let key = (time, metric.clone());
            let rival = match wanted.get(&key) {
                Some(rival) => rival.map(|(it, _)| it.change.source.received_at),
                None => held.get(&key).and_then(|held| held.iter().map(|it| it.received_at).max()),
            };
            if rival <= Some(source.received_at) {
                wanted.insert(key, Some((placed, value)));
            }
        }
    }
    wanted
}

/// The server answers 201 whatever became of the rows.
async fn post(server: &Server, rows: &[Missing<'_>]) -> Result<Vec<Rejected>, Fault> {
    let array = |rows: &[Missing<'_>]| {
        json!({
            "Datastream": link(&rows[0].datastream),
            "components": COMPONENTS,
            "dataArray": Vec::from_iter(rows.iter().map(|it| &it.row)),
        })
    };
    let arrays = rows.chunk_by(|a, b| a.datastream == b.datastream).map(array).collect();
    let outcomes = server.create_observations(&arrays).await?;
    if outcomes.len() != rows.len() {
        return Err(Fault::waiting_for(server::NAME, "it did not answer for each observation"));
    }
    let refusal = |(Missing { row, metric, change, .. }, outcome): (&Missing<'_>, String)| {
        let reject = RejectCode::RefusedByDatabase
            .because(format_args!("{} answered: {outcome}", server::NAME));
        let part = format!(
            "sensorthings {} {} {metric}",
            change.reading.observed_at, change.reading.sensor_id
        );
        Rejected {
            part,
            route: "sensorthings".to_owned(),
            ..Rejected::new(change.source.clone(), row.to_string().as_bytes(), reject)
        }
    };
    Ok(rows
        .iter()
        .zip(outcomes)
        .filter(|(_, outcome)| outcome.starts_with("error"))
        .map(refusal)
        .collect())
}
