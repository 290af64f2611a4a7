use crate::support::{Backfill, Setup, Site, output_of};

#[test]
fn a_burst_through_a_stock_mosquitto_is_stored_once_and_a_repeat_changes_no_row() {
    let site = Site::with(Setup { mosquitto: Some(String::new()), alone: true, ..Setup::DEFAULT });
    let culvert = site.run("all");
    site.publish(Backfill::messages(Backfill::MINUTES));
    Backfill::expect_whole(&site);

    let before = site.row_versions();
    site.publish(Backfill::messages(Backfill::MINUTES));
    site.await_drained(2 * Backfill::READINGS);
    assert_eq!(site.row_versions(), before);
    assert_eq!(culvert.metric("culvert_conflicts_total"), 0.0);
    assert_eq!(
        culvert.metric(r#"culvert_records_received_total{service="mqtt-ingress""#),
        182_400.0
    );
    assert!(culvert.get("/healthz").contains("200 OK"));
    culvert.terminate();
}

#[test]
fn the_simulated_district_arrives_with_its_trips() {
    let site = Site::new();
    let _culvert = site.run("all");
    output_of(site.culvert().args(["simulate", "--backfill", "30m", "--trips", "3"]));
    site.expect_readings(380 * 30);
    site.expect(
        "SELECT count(*) FROM culvert.alerts WHERE cleared_at - raised_at = '3 minutes'",
        "3",
    );
    assert_eq!(
        site.sql("SELECT string_agg(DISTINCT metric, ' '), count(*) FROM culvert.readings"),
        "battery_v temp_c tilt_deg water_mm|45600"
    );
}
