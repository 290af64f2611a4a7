//! Entries of the register, and changes to them, for people and as JSON.

use culvert_model::{Asset, Device, Entry, Register, Time};
use serde_json::{Map, Value, json};

use crate::output::plain;

/// An import that is not a dry run lists no more than this.
const LISTED: usize = 20;

pub(super) fn listing(register: &Register, as_json: bool) -> impl Iterator<Item = String> {
    let (mut assets, mut devices): (Vec<_>, Vec<_>) =
        (register.assets().collect(), register.devices().collect());
    assets.sort_unstable_by_key(|asset| &asset.asset_id);
    devices.sort_unstable_by_key(|device| &device.device_id);
    let shown = assets.into_iter().map(Shown::asset).chain(devices.into_iter().map(Shown::device));
    shown.map(move |shown| shown.line("", None, as_json))
}

pub(super) fn report<'a>(
    register: &'a Register,
    changes: &'a [Entry],
    is_dry_run: bool,
    as_json: bool,
) -> impl Iterator<Item = String> {
    let before = move |entry: &Entry| match entry {
        Entry::Asset(asset) => register.asset(&asset.asset_id).map(Shown::asset),
        Entry::Device(device) => register.device(&device.device_id).map(Shown::device),
    };
    let is_listed = is_dry_run || as_json || changes.len() <= LISTED;
    let lines = changes.iter().filter(move |_| is_listed).map(move |entry| {
        let (before, after) = (before(entry), Shown::entry(entry));
        after.line(if before.is_some() { "change" } else { "add" }, before, as_json)
    });
    let assets = changes.iter().filter(|entry| matches!(entry, Entry::Asset(_))).count();
    let verb = if is_dry_run { "Would add or change" } else { "Added or changed" };
    lines.chain(
        (!as_json)
            .then(|| format!("{verb} assets: {assets}, devices: {}.", changes.len() - assets)),
    )
}

struct Shown {
    kind: &'static str,
    id: String,
    fields: Map<String, Value>,
}

fn time(time: Option<Time>) -> Option<String> {
    time.map(|time| time.to_string())
}

/// Without the members that say nothing.
fn fields(object: Value) -> Map<String, Value> {
    let Value::Object(mut fields) = object else { return Map::new() };
    fields.retain(|_, value| !(value.is_null() || *value == json!({}) || *value == json!([])));
    fields
}

impl Shown {
    fn entry(entry: &Entry) -> Shown {
        match entry {
            Entry::Asset(asset) => Shown::asset(asset),
            Entry::Device(device) => Shown::device(device),
        }
    }

    fn asset(asset: &Asset) -> Shown {
        let Asset {
            asset_id,
            name,
            district,
            surveyed,
            lon,
            lat,
            depth_mm,
            retired_at,
            attributes,
        } = asset;
        let object = json!({
            "name": name,
            "district": district,
            "epsg": surveyed.epsg,
            "x": surveyed.x,
            "y": surveyed.y,
            "lon": lon,
            "lat": lat,
            "depth_mm": depth_mm,
            "retired_at": time(*retired_at),
            "attributes": attributes,
        });
        Shown { kind: "asset", id: asset_id.to_string(), fields: fields(object) }
    }

    fn device(device: &Device) -> Shown {
        let installations = device.installations.iter().map(|it| {
            fields(json!({
                "asset_id": it.asset_id,
                "installed_at": time(it.installed_at),
                "removed_at": time(it.removed_at),
                "height_mm": it.height_mm,
                "depth_mm": it.depth_mm,
                "thresholds": it.thresholds,
                "rezeroed_at": Vec::from_iter(it.rezeroed_at.iter().map(Time::to_string)),
            }))
        });
        let object = json!({"installations": Vec::from_iter(installations)});
        Shown { kind: "device", id: device.device_id.to_string(), fields: fields(object) }
    }

    fn line(mut self, action: &str, before: Option<Shown>, as_json: bool) -> String {
        let before = before.map(|before| before.fields);
        if as_json {
            self.fields.extend(fields(json!({
                format!("{}_id", self.kind): self.id,
                "action": Some(action).filter(|it| !it.is_empty()),
                "before": before,
            })));
            return Value::Object(self.fields).to_string();
        }
        let described = self.fields.iter().filter_map(|(name, value)| {
            match before.as_ref().map(|before| before.get(name)) {
                Some(Some(old)) if old == value => None,
                Some(Some(old)) => Some(format!("{name} {old} -> {value}")),
                _ => Some(format!("{name} {value}")),
            }
        });
        plain(
            format!("{action} {} {}: {}", self.kind, self.id, Vec::from_iter(described).join(", "))
                .trim_start(),
        )
    }
}
