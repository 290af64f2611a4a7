#![allow(clippy::unwrap_used)]

use culvert_assets::{
    Calibration, ColumnNames, Import, Plan, Sheet, Target, install, restore, retire, rezero,
};
use culvert_decode::{Epsg, Projector};
use culvert_model::{Entry, Installation, Register, Registration, Time, Whereabouts};
use jiff::tz::TimeZone;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const NOW: Time = Time(1_781_956_800_000_000);
const CLEAN: &str = "asset_id,easting,northing,district,depth_m\nØ-1,586712.67,6135376.58,north,2.23\n007,586649.4,6135342.86,south,1.125\n";

fn plan_with(
    register: &Register,
    bytes: &[u8],
    crs: Option<i32>,
    names: ColumnNames,
) -> Result<Plan, String> {
    let sheet = Sheet::from_file(bytes, "UTF-8", &names)?;
    let import =
        Import { crs: crs.map(Epsg), names, date_format: None, time_zone: TimeZone::UTC, now: NOW };
    import.plan(&sheet, register, &mut Projector::new(4326).unwrap())
}

fn plan(register: &Register, text: impl AsRef<[u8]>) -> Plan {
    plan_with(register, text.as_ref(), Some(25832), ColumnNames::default()).unwrap()
}

fn apply(register: &mut Register, changes: Vec<Entry>) {
    let revision = register.revision() + 1;
    changes.into_iter().for_each(|entry| register.apply(Registration { revision, entry }));
}

fn imported(text: &str) -> Register {
    let mut register = Register::default();
    let plan = plan(&register, text);
    assert_eq!(plan.refusals, []);
    apply(&mut register, plan.changes);
    register
}

fn place_of(register: &Register, sensor_id: &str, at: i64) -> String {
    match register.whereabouts(sensor_id, Time(at)) {
        Whereabouts::In(asset, _) => asset.asset_id.to_string(),
        Whereabouts::Retired => "retired".to_owned(),
        Whereabouts::Unassigned => "unassigned".to_owned(),
    }
}

#[test]
fn a_list_reads_the_same_however_it_was_saved() {
    let register = imported(CLEAN);
    let asset = register.asset("007").unwrap();
    assert_eq!(
        (asset.surveyed.x, asset.depth_mm, asset.district.as_deref()),
        (586_649.4, Some(1125.0), Some("south"))
    );
    assert!((asset.lon - 10.366_762).abs() < 1e-6 && (asset.lat - 55.356_760).abs() < 1e-6);

    let german = "sep=;\r\nSchächte 2026\r\n;;\r\nAsset ID;Easting (m);Northing (m);DISTRICT;Depth [m]\r\nØ-1;586.712,67;6.135.376,58;north;2,23\r\n;;;;\r\n=\"007\";586 649,4;6 135 342,86; south ;1,125\r\n";
    let ansi: Vec<u8> = german.chars().map(|c| c as u8).collect();
    assert!(
        Sheet::from_file(&ansi, "UTF-8", &ColumnNames::default())
            .is_err_and(|why| why.starts_with("line 2 is not UTF-8"))
    );
    assert!(Sheet::from_file(&ansi, "latin1", &ColumnNames::default()).is_ok());
    let utf16: Vec<u8> = format!("\u{feff}{}", CLEAN.replace(',', "\t"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let reordered = "\u{feff}depth_mm|Y|X|District Name|Manhole\n2230|\"6,135,376.58\"|586712.67|north|Ø-1\n1125|6135342.86|586649.4|south|'007\n";
    let wkt = "WKT,id,district,depth_cm\nPOINT (586712.67 6135376.58),Ø-1,north,223\nPoint Z (586649.4 6135342.86 9),007,south,112.5";
    let geojson = r#"{"type":"FeatureCollection","crs":{"properties":{"name":"EPSG:25832"}},"features":[
        {"id":"Ø-1","geometry":{"type":"Point","coordinates":[586712.67,6135376.58]},"properties":{"district":"north","depth_m":2.23}},
        {"id":"007","geometry":{"type":"MultiPoint","coordinates":[[586649.4,6135342.86]]},"properties":{"depth_m":1.125,"district":"south"}}]}"#;
    for bytes in
        [german.as_bytes(), &utf16, reordered.as_bytes(), wkt.as_bytes(), geojson.as_bytes()]
    {
        let plan = plan(&register, bytes);
        assert_eq!(
            (plan.refusals, plan.changes, plan.unchanged_assets),
            (vec![], vec![], 2),
            "{}",
            String::from_utf8_lossy(bytes)
        );
    }
}

#[test]
fn bad_rows_are_refused_by_their_numbers() {
    let rows = [
        ("A,586700,6135300", ""),
        ("B,586710,6135310", ""),
        ("", ""),
        ("A,586720,6135320", "\"A\" is a duplicate of row 2"),
        ("C,6135300,586700", "has its axes swapped"),
        ("D,0,0", "(0, 0) is no position"),
        ("E,10.3,55.3", "looks like degrees"),
        ("F,9000000,6135300", "outside the area of EPSG:25832"),
        ("7.0E+15,586700,6135300", "a spreadsheet has turned `id` into 7.0E+15"),
        ("G,,6135300", "it has no point"),
        ("H,east,6135300", "`x`: \"east\" is not a number"),
        (",586700,6135300", "it has no id"),
        ("I,586700,5,6135300,5", "more cells than the header"),
    ];
    let plan =
        plan(&Register::default(), format!("id,x,y\r\n{}", rows.map(|(row, _)| row).join("\r\n")));
    let expected: Vec<_> = (2..).zip(rows).filter(|(_, (_, why))| !why.is_empty()).collect();
    assert_eq!(plan.refusals.len(), expected.len(), "{:?}", plan.refusals);
    for (refusal, (row, (_, why))) in plan.refusals.iter().zip(expected) {
        assert!(refusal.row == row && refusal.why.contains(why), "{refusal:?}, not row {row}");
    }
}

#[test]
fn nothing_is_guessed() {
    let none = Register::default();
    let refusal =
        |text: &str, crs| match plan_with(&none, text.as_bytes(), crs, ColumnNames::default()) {
            Ok(mut plan) => plan.refusals.remove(0).why,
            Err(why) => why,
        };
    assert!(refusal("id,lon,lat\nA,10,55", None).contains("give --crs"));
    assert!(refusal("knoten,rw,hw\nA,1,2", Some(25832)).contains("--id-column"));
    assert!(refusal("id,lon,lat\nA,10,55\nB,10.1,55\nC,55,10", Some(4326)).contains("swapped"));
    assert!(
        refusal("id,x,y,lon,lat\nA,586712,6135376,10.3678,55.3571", Some(25833))
            .contains("from its own longitude and latitude")
    );
    assert!(
        refusal("id;x;y;depth_m\nA;586712;6135376;1,125", Some(25832))
            .contains("a decimal or a thousands mark")
    );
    assert!(
        refusal("id,x,y,device,installed\nA,586712,6135376,D,03/04/2026", Some(25832))
            .contains("--date-format")
    );
    assert!(
        refusal("id,x,y,tilt_raise_deg\nA,586712,6135376,500", Some(25832))
            .contains("must be from 1 to 180")
    );
    for (text, why) in [
        ("id;x;y;height_mm\nA;586712;6135376;1.850", "a decimal or a thousands mark"),
        ("id,x,y,name\nA,586712,6135376,\"Main st\nB,586713,6135377,Side st", "quote in row 2"),
        ("id,wkt\nA,SRID=25833;POINT(586712 6135376)", "says SRID=25833"),
        (
            "id,x,y\n70B3D57ED00000AA,586712,6135376\n70b3d57ed00000aa,586713,6135377",
            "spelt another way",
        ),
    ] {
        assert!(refusal(text, Some(25832)).contains(why), "{text}");
    }
    assert_eq!(
        plan(&none, "id,x,y,zone,Height (m)\nA,586712,6135376,32N,23.41").columns,
        r#"id "id", x "x", y "y"; kept as attributes: ["zone", "Height (m)"]"#
    );
    let in_another = r#"{"type":"Feature","id":1,"crs":{"properties":{"name":"EPSG:27700"}}}"#;
    assert!(refusal(in_another, Some(25832)).contains("the source says EPSG:27700"));

    let [id, x, y, depth] = ["Knoten", "RW", "HW", "Tiefe"].map(|name| Some(name.to_owned()));
    let names =
        ColumnNames { id, x, y, depth, length_unit_mm: Some(10.0), ..ColumnNames::default() };
    let changes =
        plan_with(&none, b"knoten;rw;hw;tiefe;depth\nA;586712;6135376;250;9", Some(25832), names)
            .unwrap()
            .changes;
    assert!(
        matches!(&changes[..], [Entry::Asset(asset)] if asset.depth_mm == Some(2500.0) && asset.attributes.get("depth").is_some())
    );
}

#[test]
fn an_import_deletes_nothing_by_omission_and_undoes_no_move() {
    let list = "id,x,y,district,DevEUI,sensor_height_m\nA,586700,6135300,north,A8:40:41:00:01:02:03:0F,2\nA,586700,6135300,north,tilt-1,\nB,586710,6135310,south,,";
    let mut register = imported(list);
    let moved =
        install(&register, "a84041000102030f", "B", Some(Time(100)), NOW, &Calibration::default());
    apply(&mut register, moved.unwrap());
    assert_eq!([99, 100].map(|at| place_of(&register, "A84041000102030F", at)), ["A", "B"]);
    assert_eq!(plan(&register, list).changes, []);
    assert_eq!(plan(&register, "id,x,y\nA,586700,6135300").changes, []);
    assert!(
        plan(&register, "id,x,y,device\nB,586710,6135310,tilt-1").refusals[0]
            .why
            .contains("give the time of its move")
    );
    let dated =
        plan(&register, "id,x,y,device,installed\nB,586710,6135310,tilt-1,25.03.2026").changes;
    apply(&mut register, dated);
    assert_eq!(
        [-1, 0].map(|us| place_of(&register, "tilt-1", 1_774_396_800_000_000 + us)),
        ["A", "B"]
    );
}

#[test]
fn a_spreadsheets_count_of_days_is_a_date() {
    let list = |date: &str| format!("id;x;y;device;installed\nA;586700;6135300;D;{date}");
    let installed_at = |date: &str| {
        let register = imported(&list(date));
        register.device("D").unwrap().installations[0].installed_at
    };
    assert_eq!(installed_at("46106"), Some(Time(1_774_396_800_000_000)));
    assert_eq!(installed_at("46106.5"), installed_at("25.03.2026 12:00"));
    assert_eq!(installed_at("46106,75"), installed_at("25.03.2026 18:00"));
    for date in ["2026", "99999", "1e300"] {
        let refusals = plan(&Register::default(), list(date)).refusals;
        assert!(refusals[0].why.contains(&format!("{date:?} is no date")), "{refusals:?}");
    }
}

#[test]
fn a_sensor_with_an_assets_id_is_in_it_until_it_is_moved_or_retired() {
    let mut register = imported(CLEAN);
    assert_eq!(["007", "stranger"].map(|id| place_of(&register, id, 0)), ["007", "unassigned"]);
    let mut change = |edit: &dyn Fn(&Register) -> Result<Vec<Entry>, String>| {
        edit(&register).map(|changes| apply(&mut register, changes))
    };
    change(&|it| install(it, "007", "Ø-1", Some(Time(10)), NOW, &Calibration::default())).unwrap();
    change(&|it| rezero(it, "Ø-1", Time(15))).unwrap();
    change(&|it| retire(it, "007", Target::Device, Time(20))).unwrap();
    change(&|it| retire(it, "Ø-1", Target::Either, Time(30))).unwrap();
    assert!(
        change(&|it| install(it, "new", "Ø-1", None, NOW, &Calibration::default()))
            .unwrap_err()
            .contains("was retired")
    );
    assert!(
        change(&|it| install(it, "new", "nowhere", None, NOW, &Calibration::default()))
            .unwrap_err()
            .contains("no asset")
    );
    assert!(change(&|it| rezero(it, "stranger", NOW)).is_err());
    assert!(
        plan(&register, "id,x,y,device\nØ-1,586712,6135376,new").refusals[0]
            .why
            .contains("was retired")
    );
    assert_eq!([9, 10, 20].map(|at| place_of(&register, "007", at)), ["007", "Ø-1", "retired"]);
    assert_eq!([29, 30].map(|at| place_of(&register, "Ø-1", at)), ["Ø-1", "retired"]);
    assert_eq!(register.device("007").unwrap().installations[1].rezeroed_at, [Time(15)]);
    let changes = restore(&register, "Ø-1").unwrap();
    apply(&mut register, changes);
    assert_eq!(place_of(&register, "Ø-1", 30), "Ø-1");
}

#[test]
fn a_calibration_holds_from_its_time_and_a_date_can_be_corrected() {
    let mut register = imported("id,x,y,height_mm\nA,586700,6135300,1850\nB,586710,6135310,");
    let mut moved = |asset_id, at: Option<i64>, height_mm| {
        let calibration = Calibration { height_mm, ..Calibration::default() };
        let changes = install(&register, "D", asset_id, at.map(Time), NOW, &calibration)?;
        apply(&mut register, changes);
        let stays = register.device("D").unwrap().installations.iter();
        let stay = |it: &Installation| {
            format!(
                "{} {} {}",
                it.asset_id,
                it.installed_at.map_or(-1, |at| at.0),
                it.height_mm.unwrap_or(0.0)
            )
        };
        Ok::<_, String>(Vec::from_iter(stays.map(stay)).join(", "))
    };
    assert_eq!(moved("A", None, None).unwrap(), "A -1 1850");
    assert_eq!(moved("A", Some(5), None).unwrap(), "A 5 1850");
    assert_eq!(moved("A", Some(10), Some(1600.0)).unwrap(), "A 5 1850, A 10 1600");
    assert_eq!(moved("A", None, Some(1610.0)).unwrap(), "A 5 1850, A 10 1610");
    moved("B", Some(20), Some(900.0)).unwrap();
    assert!(moved("B", Some(26), None).unwrap_err().contains("first move it back"));
    assert_eq!(moved("B", Some(18), None).unwrap(), "A 5 1850, A 10 1610, B 18 900, B 20 900");
    let changes = retire(&register, "D", Target::Device, Time(20)).unwrap();
    apply(&mut register, changes);
    assert_eq!([19, 20].map(|at| place_of(&register, "D", at)), ["B", "retired"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn moves_in_any_order_take_effect_at_their_times_and_never_overlap(moves in prop::collection::vec((0..12i64, prop::sample::select(vec!["007", "Ø-1"])), 1..10)) {
        let mut register = imported(CLEAN);
        for (at, asset_id) in moves {
            let before = place_of(&register, "D", at - 1);
            let moved = install(&register, "D", asset_id, Some(Time(at)), NOW, &Calibration::default());
            apply(&mut register, moved.unwrap_or_default());
            prop_assert_eq!([at - 1, at].map(|at| place_of(&register, "D", at)), [before, asset_id.to_owned()]);
            let installations = &register.device("D").unwrap().installations;
            prop_assert!(installations.windows(2).all(|pair| pair[0].installed_at < pair[0].removed_at && pair[0].removed_at == pair[1].installed_at));
        }
    }
}
