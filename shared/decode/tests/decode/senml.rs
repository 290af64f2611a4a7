use culvert_decode::Format;

use crate::Bench;

#[test]
fn packs_become_readings() {
    for (pack, expected) in [
        (
            r#"[{"bn":"A:","bt":1781953200,"n":"a","v":1.5},{"n":"b","vb":true},{"n":"c","vs":"x"},{"n":"d","vd":"0012"}]"#,
            r#"A 11:00:00 a=1.5 b=true c="x" d="0012""#,
        ),
        (
            r#"[{"bn":"A/","bt":1781953200,"bv":10,"n":"a","v":1},{"bn":"B/","n":"a","t":-0.5,"v":2}]"#,
            "A 11:00:00 a=11\nB 10:59:59.5 a=12",
        ),
        (r#"[{"n":"a","t":-60,"v":1},{"n":"a","v":2}]"#, "MH-1 11:59:00 a=1\nMH-1 12:00:00 a=2"),
        (
            r#"[{"bn":"A:","bs":100,"bver":10},{"n":"a","s":5},{"n":"b","v":1,"s":6}]"#,
            "A 12:00:00 a=105 b=1 b.sum=106",
        ),
        (
            r#"[{"bn":"urn:dev:1","bu":"%RH","v":20},{"u":"lon","v":9},{"u":"lat","v":53}]"#,
            "urn:dev:1 12:00:00 %RH=20 @9.000,53.000",
        ),
        (r#"{"n":"a","v":9007199254740993,"t":1781953200000}"#, "MH-1 11:00:00 a=9007199254740993"),
        (r#"[{"n":"a","v":1,"new_":1}]"#, "malformed: `new_` must be understood, and is not"),
        (r#"[{"bver":11,"n":"a","v":1}]"#, "malformed: `bver` is above 10"),
        (r#"[{"n":"a","v":"high"}]"#, "MH-1 12:00:00 !a=unreadable: \"high\""),
        (
            r#"[{"n":"a","v":1},{"n":"a","v":2}]"#,
            "ambiguous: `a` has several values and no times to tell them apart",
        ),
        (r#"{"water_mm":1}"#, "malformed: not SenML: a record has no `n`, value or base field"),
        (r#"[{"batt":1}]"#, "malformed: not SenML: a record has no `n`, value or base field"),
    ] {
        assert_eq!(Bench::of(Format::Senml).summary(pack), expected, "{pack}");
    }
}

#[test]
fn a_mapping_converts_from_the_records_own_unit() {
    let mut bench = Bench::with("format = 'senml'\nmapping.metrics.water_mm.from = 'level'");
    assert_eq!(
        bench.summary(r#"[{"bu":"m","n":"level","v":1.42}]"#),
        "MH-1 12:00:00 water_mm=1420"
    );
    assert_eq!(
        bench.summary(r#"[{"n":"level","u":"kg","v":1}]"#),
        "MH-1 12:00:00 !water_mm=wrong_unit: 1"
    );
}
