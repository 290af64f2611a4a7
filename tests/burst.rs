use nix::sys::signal::Signal;

use crate::support::{Backfill, Process, Setup, Site, eventually, output_of};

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

/// Floods a Mosquitto with its own small queue while ingress is frozen.
fn overflow(site: &Site, messages: usize) -> Process {
    let (culvert, padding) = (site.run("all"), " ".repeat(2_000));
    culvert.signal(Signal::SIGSTOP);
    site.report("MH-1", (0..messages).map(|n| format!(r#"{{"water_mm":{n}{padding}}}"#)));
    culvert.signal(Signal::SIGCONT);
    culvert
}

/// They have no time of their own, so one that was taken twice would make two rows.
#[track_caller]
fn expect_each_once(site: &Site, messages: usize) {
    site.expect_readings(messages);
    site.await_drained(messages);
    let counts = "SELECT count(*), count(DISTINCT value) FROM culvert.readings";
    assert_eq!(site.sql(counts), format!("{messages}|{messages}"));
}

#[test]
fn messages_skipped_behind_a_full_socket_are_fetched_when_the_ids_jump() {
    let site = Site::with(Setup { mosquitto: Some("sys_interval 0".into()), ..Setup::DEFAULT });
    let culvert = overflow(&site, 8_000);
    // Enough that it cannot wait for the flood to pass.
    let mut messages = 48_000;
    site.report("MH-1", (8_000..messages).map(|n| format!(r#"{{"water_mm":{n}}}"#)));
    // With no count of drops, only a later message shows that the last ones were skipped.
    eventually("all to be fetched", || {
        let received = culvert.metric(r#"culvert_records_received_total{service="mqtt-ingress""#);
        let is_whole = received as usize >= messages;
        site.report("MH-1", [format!(r#"{{"water_mm":{messages}}}"#)]);
        messages += 1;
        is_whole
    });
    assert!(culvert.log().contains("may have skipped messages"));
    expect_each_once(&site, messages);
}

#[test]
fn messages_skipped_at_the_end_of_a_flood_are_fetched_when_the_broker_counts_them() {
    let site = Site::with(Setup { mosquitto: Some("sys_interval 1".into()), ..Setup::DEFAULT });
    let culvert = overflow(&site, 8_000);
    expect_each_once(&site, 8_000);
    assert!(culvert.metric("culvert_broker_dropped_messages") > 0.0);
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
