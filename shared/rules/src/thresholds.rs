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
                    _ => return Err(format!("unknown threshold `{name}`; use one of {}", Self::NAMES.join(", "))),
                };
                if !range.contains(&value) {
                    return Err(format!("`{name}` must be from {} to {}", range.start(), range.end()));
                }
                *field = value;
                Ok(())
            }
        }
    };
}

thresholds! {
    tilt_raise_deg = 15.0, 1.0..=180.0;
    tilt_clear_deg = 8.0, 0.5..=180.0;
    interval_s = 0.0, 0.0..=2_592_000.0;
}
