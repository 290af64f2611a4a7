//! Every number that a rule compares against. The configuration and installations share the names.

macro_rules! thresholds {
    ($($(#[$doc:meta])* $name:ident = $default:expr, $range:expr;)+) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct Thresholds {
            $($(#[$doc])* pub $name: f64,)+
        }

        impl Default for Thresholds {
            fn default() -> Self {
                Thresholds { $($name: $default,)+ }
            }
        }

        impl Thresholds {
            pub const NAMES: &[&str] = &[$(stringify!($name),)+];

            pub fn set(&mut self, name: &str, value: f64) -> Result<(), String> {
                let (field, range) = match name {
                    $(stringify!($name) => (&mut self.$name, $range),)+
                    _ => {
                        let names = Self::NAMES.join(", ");
                        return Err(format!("unknown threshold `{name}`; use one of {names}"));
                    }
                };
                if !range.contains(&value) {
                    let (least, most) = range.into_inner();
                    return Err(format!("`{name}` must be from {least} to {most}"));
                }
                *field = value;
                Ok(())
            }
        }
    };
}

thresholds! {
    /// From the cover's resting angle.
    tilt_raise_deg = 15.0, 1.0..=180.0;
    tilt_clear_deg = 8.0, 0.5..=180.0;
    /// Zero leaves it to `water_high_pct`.
    water_high_mm = 0.0, 0.0..=500_000.0;
    /// Of the chamber's depth, where that is known.
    water_high_pct = 70.0, 0.0..=200.0;
    water_deadband_mm = 50.0, 0.0..=10_000.0;
    /// In a quarter of an hour. Zero turns the rule off.
    water_rise_mm = 100.0, 0.0..=100_000.0;
    battery_low_v = 3.2, 0.0..=1_000.0;
    battery_empty_v = 2.7, 0.0..=1_000.0;
    /// Below the device's own baseline. Zero turns `battery_decay` off.
    battery_drop_v = 0.045, 0.0..=100.0;
    battery_low_pct = 10.0, 0.0..=100.0;
    weak_signal_dbm = -120.0, -200.0..=0.0;
    /// Zero turns the rule off.
    geofence_m = 150.0, 0.0..=20_000_000.0;
    /// Zero has it learnt from the readings.
    interval_s = 0.0, 0.0..=2_592_000.0;
    /// Added to three intervals.
    silence_grace_s = 300.0, 0.0..=31_536_000.0;
    /// How long a last will waits for the device to come back.
    will_hold_s = 120.0, 0.0..=31_536_000.0;
}
