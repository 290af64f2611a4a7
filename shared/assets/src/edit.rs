//! Changes to where a device is. Each takes a time, since paperwork comes days after the work.

use culvert_model::{Asset, Device, Entry, Installation, Named, Register, Time, device_id};
use culvert_rules::Thresholds;

/// What an installation may say beside where and when. What is absent stays as it was.
#[derive(Clone, Default, PartialEq)]
pub struct Calibration {
    pub height_mm: Option<f64>,
    pub depth_mm: Option<f64>,
    pub thresholds: Named<f64>,
}

impl Calibration {
    pub(crate) const LONGEST_MM: f64 = 500_000.0;

    pub(crate) fn apply(&self, installation: &mut Installation) -> Result<(), String> {
        if [self.height_mm, self.depth_mm]
            .into_iter()
            .flatten()
            .any(|mm| !(0.0..=Self::LONGEST_MM).contains(&mm))
        {
            return Err(format!("a height or depth is from 0 to {} mm", Self::LONGEST_MM));
        }
        installation.height_mm = self.height_mm.or(installation.height_mm);
        installation.depth_mm = self.depth_mm.or(installation.depth_mm);
        installation.thresholds.extend(self.thresholds.clone());
        installation
            .thresholds
            .iter()
            .try_for_each(|(name, value)| Thresholds::default().set(name, *value))
    }
}

/// The device as registered. One with an asset's id has always been in that asset.
pub(crate) fn device(register: &Register, sensor_id: &str) -> Device {
    register.device(sensor_id).cloned().unwrap_or_else(|| {
        let own = register.asset(sensor_id).map(|asset| Installation {
            asset_id: asset.asset_id.clone(),
            ..Installation::default()
        });
        Device { device_id: device_id(sensor_id), installations: own.into_iter().collect() }
    })
}

/// Puts the device in an asset from `at`, or from the beginning, until its next installation.
/// Where it was there already, a new calibration holds from `at`.
pub(crate) fn place(
    register: &Register,
    device: &mut Device,
    asset_id: &str,
    at: Option<Time>,
    calibration: &Calibration,
) -> Result<(), String> {
    let installations = &mut device.installations;
    let index = installations.partition_point(|it| it.installed_at <= at);
    let current = index
        .checked_sub(1)
        .filter(|current| installations[*current].covers(at.unwrap_or(Time::MIN)));
    let removed_at = match current {
        Some(current) => installations[current].removed_at,
        None => installations.get(index).and_then(|next| next.installed_at),
    };
    // Its own next stay there, or else a list's row without a device, says how it is mounted.
    let stay = current.map(|current| &installations[current]).filter(|it| it.asset_id == asset_id);
    let next = installations.get(index).filter(|next| next.installed_at == removed_at);
    let listed = register.device(asset_id).and_then(|own| own.installations.first());
    let model = [stay, next, listed].into_iter().flatten().find(|it| it.asset_id == asset_id);
    let mut new = model
        .cloned()
        .unwrap_or_else(|| Installation { asset_id: asset_id.into(), ..Installation::default() });
    calibration.apply(&mut new)?;
    let is_unchanged = stay == Some(&new);
    if let Some(since) = new.installed_at.filter(|since| is_unchanged && Some(*since) != at) {
        return Err(format!(
            "it has been in {asset_id} since {since}; to correct that, first move it back or retire it at that time"
        ));
    }
    new.rezeroed_at.retain(|time| stay.is_some() && Some(*time) >= at);

    // Two moves at one time are a correction, and so is a date for a stay that had none.
    let replaced =
        current.filter(|current| is_unchanged || installations[*current].installed_at == at);
    if let Some(current) = current {
        installations[current].removed_at = at;
        installations[current].rezeroed_at.retain(|time| Some(*time) < at);
    }
    installations.splice(
        replaced.unwrap_or(index)..index,
        [Installation { installed_at: at, removed_at, ..new }],
    );
    Ok(())
}

pub(crate) fn check_in_use(asset: &Asset, at: Time) -> Result<(), String> {
    match asset.retired_at.filter(|retired_at| *retired_at <= at) {
        Some(retired_at) => Err(format!("{} was retired at {retired_at}", asset.asset_id)),
        None => Ok(()),
    }
}

/// Without a time, a first installation takes in every reading so far, a move begins `now`, and a
/// calibration corrects the whole of the present stay.
pub fn install(
    register: &Register,
    sensor_id: &str,
    asset_id: &str,
    at: Option<Time>,
    now: Time,
    calibration: &Calibration,
) -> Result<Vec<Entry>, String> {
    culvert_decode::limits::ID_BYTES.check(sensor_id.len()).map_err(|reject| reject.reason)?;
    let asset = register
        .asset(asset_id)
        .ok_or_else(|| format!("there is no asset {asset_id:?}; import it first"))?;
    check_in_use(asset, at.unwrap_or(now))?;
    let mut device = device(register, sensor_id);
    let at = at.or(match device.installations.iter().find(|it| it.covers(now)) {
        Some(stay) if stay.asset_id == asset_id => stay.installed_at,
        _ => (!device.installations.is_empty()).then_some(now),
    });
    place(register, &mut device, asset_id, at, calibration)?;
    let is_new = register.device(sensor_id) != Some(&device);
    Ok(Vec::from_iter(is_new.then_some(Entry::Device(device))))
}

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    /// The asset of that id if there is one, else the device.
    Either,
    Device,
}

/// Retiring an asset again moves the time. A device comes back with its next move.
pub fn retire(
    register: &Register,
    id: &str,
    target: Target,
    at: Time,
) -> Result<Vec<Entry>, String> {
    if let Some(asset) = register.asset(id).filter(|_| target == Target::Either) {
        return Ok(vec![Entry::Asset(Asset { retired_at: Some(at), ..asset.clone() })]);
    }
    let mut device = device(register, id);
    let index = device
        .installations
        .iter()
        .rposition(|it| it.covers(at) || it.removed_at == Some(at))
        .ok_or_else(|| nowhere(id, at))?;
    if device.installations[index].installed_at == Some(at) {
        device.installations.remove(index);
    } else {
        device.installations[index].removed_at = Some(at);
    }
    Ok(vec![Entry::Device(device)])
}

pub fn restore(register: &Register, asset_id: &str) -> Result<Vec<Entry>, String> {
    let asset = register
        .asset(asset_id)
        .filter(|asset| asset.retired_at.is_some())
        .ok_or_else(|| format!("there is no retired asset {asset_id:?}"))?;
    Ok(vec![Entry::Asset(Asset { retired_at: None, ..asset.clone() })])
}

/// For a device, or for every device in an asset.
pub fn rezero(register: &Register, id: &str, at: Time) -> Result<Vec<Entry>, String> {
    let is_in_asset =
        |device: &&Device| device.installations.iter().any(|it| it.asset_id == id && it.covers(at));
    let mut devices: Vec<_> = register.devices().filter(is_in_asset).cloned().collect();
    if devices.is_empty() {
        devices.push(device(register, id));
    }
    let rezeroed = |mut device: Device| {
        let times = &mut device
            .installations
            .iter_mut()
            .find(|it| it.covers(at))
            .ok_or_else(|| nowhere(id, at))?
            .rezeroed_at;
        if let Err(index) = times.binary_search(&at) {
            times.insert(index, at);
        }
        Ok(Entry::Device(device))
    };
    devices.into_iter().map(rezeroed).collect()
}

fn nowhere(id: &str, at: Time) -> String {
    format!("{id:?} is no asset, and no device that was installed at {at}")
}
