/// A value in this unit is `value * factor + offset` in its quantity's base unit.
#[derive(Debug)]
pub(super) struct Unit {
    /// The first is how a metric's name ends, as in `water_mm`. The rest include SenML's.
    names: &'static [&'static str],
    pub(super) quantity: &'static str,
    factor: f64,
    offset: f64,
}

const fn unit(quantity: &'static str, factor: f64, names: &'static [&'static str]) -> Unit {
    Unit { names, quantity, factor, offset: 0.0 }
}

static UNITS: [Unit; 23] = [
    unit("length", 1.0, &["mm", "millimetres", "millimeters"]),
    unit("length", 10.0, &["cm", "centimetres", "centimeters"]),
    unit("length", 1000.0, &["m", "metres", "meters"]),
    unit("length", 25.4, &["inch", "in", "inches"]),
    unit("length", 304.8, &["ft", "feet"]),
    unit("voltage", 1000.0, &["v", "volts"]),
    unit("voltage", 1.0, &["mv", "millivolts"]),
    unit("temperature", 1.0, &["c", "°c", "℃", "cel", "degc", "celsius"]),
    Unit {
        offset: -160.0 / 9.0,
        ..unit("temperature", 5.0 / 9.0, &["f", "°f", "℉", "degf", "fahrenheit"])
    },
    Unit { offset: -273.15, ..unit("temperature", 1.0, &["kelvin", "k"]) },
    unit("angle", 1.0, &["deg", "°", "degrees"]),
    unit("angle", 180.0 / std::f64::consts::PI, &["rad", "radians"]),
    unit("share", 1.0, &["pct", "%", "percent", "%el", "%rh", "/100"]),
    unit("share", 100.0, &["ratio", "/", "fraction"]),
    unit("pressure", 1.0, &["pa"]),
    unit("pressure", 100.0, &["hpa"]),
    unit("pressure", 100.0, &["mbar"]),
    unit("pressure", 1000.0, &["kpa"]),
    unit("pressure", 100_000.0, &["bar"]),
    unit("pressure", 6_894.757_293_168, &["psi"]),
    unit("power", 1.0, &["dbm"]),
    Unit { offset: 30.0, ..unit("power", 1.0, &["dbw"]) },
    unit("gain", 1.0, &["db"]),
];

impl Unit {
    pub(super) fn named(name: &str) -> Option<&'static Unit> {
        UNITS.iter().find(|unit| unit.names.iter().any(|known| known.eq_ignore_ascii_case(name)))
    }

    /// The unit that a metric's name ends in.
    pub(super) fn of_metric(metric: &str) -> Option<&'static Unit> {
        let (_, suffix) = metric.rsplit_once('_')?;
        UNITS.iter().find(|unit| unit.names[0].eq_ignore_ascii_case(suffix))
    }

    pub(super) fn all() -> String {
        UNITS.each_ref().map(|unit| unit.names[0]).join(", ")
    }

    /// `None` between different quantities.
    pub(super) fn convert(&self, value: f64, to: &Unit) -> Option<f64> {
        (self.quantity == to.quantity)
            .then(|| (value * self.factor + self.offset - to.offset) / to.factor)
    }
}
