use foldhash::HashMap;

use crate::{Asset, Device, Entry, Installation, Registration, Text, Time, device_id};

/// Every asset and device, as the assets topic has them.
#[derive(Default)]
pub struct Register {
    assets: HashMap<Text, (i64, Asset)>,
    devices: HashMap<Text, (i64, Device)>,
    revision: i64,
}

/// Where a sensor was at some time.
#[derive(Clone, Copy)]
pub enum Whereabouts<'a> {
    /// No installation is given where a sensor has the asset's own id.
    In(&'a Asset, Option<&'a Installation>),
    /// It is registered, and was in no asset that is in use.
    Retired,
    Unassigned,
}

impl<'a> Whereabouts<'a> {
    pub fn asset(self) -> Option<&'a Asset> {
        match self {
            Whereabouts::In(asset, _) => Some(asset),
            Whereabouts::Retired | Whereabouts::Unassigned => None,
        }
    }
}

impl Register {
    pub fn apply(&mut self, Registration { revision, entry }: Registration) {
        fn keep_newer<T>(entries: &mut HashMap<Text, (i64, T)>, id: Text, revision: i64, entry: T) {
            if entries.get(&id).is_none_or(|(held, _)| *held < revision) {
                entries.insert(id, (revision, entry));
            }
        }
        self.revision = self.revision.max(revision);
        match entry {
            Entry::Asset(asset) => {
                keep_newer(&mut self.assets, asset.asset_id.clone(), revision, asset)
            }
            Entry::Device(device) => {
                keep_newer(&mut self.devices, device.device_id.clone(), revision, device)
            }
        }
    }

    /// The highest that any entry has.
    pub fn revision(&self) -> i64 {
        self.revision
    }

    pub fn asset(&self, asset_id: &str) -> Option<&Asset> {
        self.assets.get(asset_id).map(|(_, asset)| asset)
    }

    pub fn device(&self, sensor_id: &str) -> Option<&Device> {
        if self.devices.is_empty() {
            return None;
        }
        self.devices.get(&device_id(sensor_id)).map(|(_, device)| device)
    }

    pub fn assets(&self) -> impl Iterator<Item = &Asset> {
        self.assets.values().map(|(_, asset)| asset)
    }

    pub fn devices(&self) -> impl Iterator<Item = &Device> {
        self.devices.values().map(|(_, device)| device)
    }

    /// The view `culvert.placements` says the same.
    pub fn whereabouts(&self, sensor_id: &str, at: Time) -> Whereabouts<'_> {
        let (asset, installation) = match self.device(sensor_id) {
            None => (self.asset(sensor_id), None),
            Some(device) => match device.installations.iter().find(|it| it.covers(at)) {
                Some(installation) => (self.asset(&installation.asset_id), Some(installation)),
                None if device
                    .installations
                    .first()
                    .is_some_and(|first| first.installed_at > Some(at)) =>
                {
                    (None, None)
                }
                None => return Whereabouts::Retired,
            },
        };
        match asset {
            Some(asset) if asset.retired_at.is_some_and(|retired_at| retired_at <= at) => {
                Whereabouts::Retired
            }
            Some(asset) => Whereabouts::In(asset, installation),
            None => Whereabouts::Unassigned,
        }
    }
}
