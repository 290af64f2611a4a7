//! The entities that observations hang from. Each is found again by a key in its properties.

use std::collections::HashMap;

use culvert_model::{Asset, Fault, Text, Value as Measured};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::server::{Server, entity, link};

const COLLECTIONS: [&str; 6] =
    ["Things", "Locations", "FeaturesOfInterest", "Sensors", "ObservedProperties", "Datastreams"];

const OBSERVATION_TYPES: &str = "http://www.opengis.net/def/observationType/OGC-OM/2.0";

/// By the end of a metric's name: what the unit is called, its symbol, and its code in UCUM.
const UNITS: [[&str; 4]; 6] = [
    ["_mm", "millimetre", "mm", "mm"],
    ["_deg", "degree", "°", "deg"],
    ["_v", "volt", "V", "V"],
    ["_pct", "percent", "%", "%25"],
    ["_c", "degree Celsius", "°C", "Cel"],
    ["_dbm", "decibel-milliwatt", "dBm", "dB[mW]"],
];

/// An asset, or a sensor that is in none.
#[derive(Clone)]
pub(crate) struct Place {
    pub(crate) id: Text,
    name: Option<Text>,
    district: Option<Text>,
    position: Option<[f64; 2]>,
}

impl Place {
    pub(crate) fn of(Asset { asset_id, name, district, lon, lat, .. }: &Asset) -> Place {
        Place {
            id: asset_id.clone(),
            name: name.clone(),
            district: district.clone(),
            position: Some([*lon, *lat]),
        }
    }

    pub(crate) fn unknown(sensor_id: &str) -> Place {
        Place { id: sensor_id.into(), name: None, district: None, position: None }
    }
}

pub(crate) struct Datastream {
    pub(crate) id: Value,
    pub(crate) place: Text,
    pub(crate) metric: Text,
}

pub(crate) struct Catalogue {
    /// By collection and key: the id, and a digest of what was sent.
    entities: HashMap<(&'static str, String), (Value, Value)>,
    datastreams: HashMap<Text, Vec<Datastream>>,
    /// No batch has been written since it was loaded.
    pub(crate) is_unproven: bool,
}

impl Catalogue {
    pub(crate) async fn load(server: &Server) -> Result<Catalogue, Fault> {
        let mut catalogue =
            Catalogue { entities: HashMap::new(), datastreams: HashMap::new(), is_unproven: true };
        for collection in COLLECTIONS {
            for found in
                server.list(collection, "properties/source eq 'culvert'", "id,properties").await?
            {
                let (id, properties) = (&found["@iot.id"], &found["properties"]);
                let text = |name: &str| Text::from(properties[name].as_str().unwrap_or_default());
                catalogue
                    .entities
                    .entry((collection, text("key").into()))
                    .or_insert((id.clone(), properties["digest"].clone()));
                if collection == "Datastreams" {
                    let datastream = Datastream {
                        id: id.clone(),
                        place: text("asset_id"),
                        metric: text("metric"),
                    };
                    catalogue.datastreams.entry(text("sensor_id")).or_default().push(datastream);
                }
            }
        }
        Ok(catalogue)
    }

    pub(crate) fn datastreams(&self, sensor_id: &str) -> &[Datastream] {
        self.datastreams.get(sensor_id).map_or(&[], Vec::as_slice)
    }

    /// Creates it with its links, or patches it if `body` has changed. Returns its id.
    async fn ensure(
        &mut self,
        server: &Server,
        collection: &'static str,
        key: &str,
        mut body: Value,
        links: &[(&str, Value)],
    ) -> Result<Value, Fault> {
        let digest = json!(Uuid::new_v5(&Uuid::nil(), body.to_string().as_bytes()));
        let properties = &mut body["properties"];
        (properties["source"], properties["key"], properties["digest"]) =
            (json!("culvert"), json!(key), digest.clone());
        let id = match self.entities.get(&(collection, key.to_owned())) {
            Some((id, known)) if *known == digest => return Ok(id.clone()),
            Some((id, _)) => {
                server.patch(&entity(collection, id), &body).await.map(|()| id.clone())?
            }
            None => {
                links.iter().for_each(|(name, link)| body[name] = link.clone());
                server.create(collection, &body).await?
            }
        };
        self.entities.insert((collection, key.to_owned()), (id.clone(), digest));
        Ok(id)
    }

    /// The ids of its Thing and its FeatureOfInterest.
    pub(crate) async fn ensure_place(
        &mut self,
        server: &Server,
        place: &Place,
    ) -> Result<(Value, Value), Fault> {
        let Place { id, name, district, position } = place;
        let description = name.as_ref().unwrap_or(id);
        let mut thing = json!({
            "name": id,
            "description": description,
            "properties": {"asset_id": id, "district": district},
        });
        let point = position.map(|position| json!({"type": "Point", "coordinates": position}));
        let located = |member: &str, geometry| {
            json!({
                "name": id,
                "description": description,
                "encodingType": "application/geo+json",
                member: geometry,
            })
        };
        if let Some(point) = &point {
            let location = self
                .ensure(server, "Locations", id, located("location", point.clone()), &[])
                .await?;
            thing["Locations"] = json!([link(&location)]);
        }
        let thing = self.ensure(server, "Things", id, thing, &[]).await?;
        let feature =
            point.unwrap_or_else(|| json!({"type": "Feature", "geometry": null, "properties": {}}));
        Ok((
            thing,
            self.ensure(server, "FeaturesOfInterest", id, located("feature", feature), &[]).await?,
        ))
    }

    pub(crate) async fn ensure_datastream(
        &mut self,
        server: &Server,
        (place, thing): (&Text, &Value),
        sensor_id: &Text,
        (metric, sample): (&Text, &Measured),
    ) -> Result<Value, Fault> {
        if let Some(known) =
            self.datastreams(sensor_id).iter().find(|it| it.place == *place && it.metric == *metric)
        {
            return Ok(known.id.clone());
        }
        let sensor = json!({
            "name": sensor_id,
            "description": sensor_id,
            "encodingType": "text/plain",
            "metadata": sensor_id,
        });
        let sensor = self.ensure(server, "Sensors", sensor_id, sensor, &[]).await?;
        let definition = format!("urn:uuid:{}", Uuid::new_v5(&Uuid::nil(), metric.as_bytes()));
        let property = json!({"name": metric, "description": metric, "definition": definition});
        let property = self.ensure(server, "ObservedProperties", metric, property, &[]).await?;

        let unit = UNITS.iter().find(|[ending, ..]| metric.ends_with(ending));
        let kind = match sample {
            Measured::Long(_) | Measured::Double(_) => "OM_Measurement",
            Measured::Bool(_) => "OM_TruthObservation",
            Measured::Text(_) => "OM_Observation",
        };
        let datastream = json!({
            "name": format!("{place} {metric}"),
            "description": format!("{metric} from {sensor_id}"),
            "observationType": format!("{OBSERVATION_TYPES}/{kind}"),
            "unitOfMeasurement": {
                "name": unit.map(|it| it[1]),
                "symbol": unit.map(|it| it[2]),
                "definition": unit.map(|it| format!("ucum:{}", it[3])),
            },
            "properties": {"asset_id": place, "sensor_id": sensor_id, "metric": metric},
        });
        let links = [
            ("Thing", link(thing)),
            ("Sensor", link(&sensor)),
            ("ObservedProperty", link(&property)),
        ];
        let id = self
            .ensure(
                server,
                "Datastreams",
                &json!([place, sensor_id, metric]).to_string(),
                datastream,
                &links,
            )
            .await?;
        self.datastreams.entry(sensor_id.clone()).or_default().push(Datastream {
            id: id.clone(),
            place: place.clone(),
            metric: metric.clone(),
        });
        Ok(id)
    }
}
