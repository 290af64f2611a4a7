use std::time::Duration;

use nix::sys::signal::Signal;

use crate::support::{Backfill, Setup, Site, eventually};

const CONSUMERS: [&str; 3] = ["normaliser", "alerts", "postgis-sink"];

#[test]
fn second_instances_join_and_leave_under_load() {
    let site = Site::new();
    let _first = site.run("all");
    let publishing = Backfill::publish_slowly(&site, 0..120);
    site.await_at_least(3_000);
    let second = CONSUMERS.map(|service| site.start(service));
    publishing.join().unwrap();

    // Load goes on, with repeats, until each newcomer has done some of the work.
    eventually("the newcomers to get partitions", || {
        site.publish(Backfill::messages(110..120));
        second.iter().all(|process| process.metric("culvert_records_received_total") > 0.0)
    });
    let publishing = Backfill::publish_slowly(&site, 120..240);
    site.await_at_least(55_000);
    second.into_iter().for_each(|process| process.terminate());
    publishing.join().unwrap();
    Backfill::expect_whole(&site);
}

#[test]
fn frozen_instances_that_wake_after_losing_their_partitions_do_no_harm() {
    let site = Site::new();
    let _ingress = site.run("mqtt-ingress");
    let frozen = site.run(&CONSUMERS.join(" "));
    let publishing = Backfill::publish_slowly(&site, 0..200);
    site.await_at_least(10_000);
    frozen.signal(Signal::SIGSTOP);
    let successor = site.start(&CONSUMERS.join(" "));
    publishing.join().unwrap();
    site.await_drained(200 * 380);

    frozen.signal(Signal::SIGCONT);
    site.publish(Backfill::messages(200..240));
    Backfill::expect_whole(&site);
    successor.terminate();
    frozen.ready().terminate();
}

#[test]
fn sigterm_drains_so_that_nothing_is_read_twice() {
    let site = Site::new();
    let mut culvert = vec![site.run("all")];
    Backfill::publish_during(&site, || {
        site.await_at_least(10_000);
        culvert.remove(0).terminate();
        culvert.push(site.start("all"));
    });
    Backfill::expect_whole(&site);
    assert_eq!(["raw", "readings"].map(|topic| site.record_count(topic)), [Backfill::READINGS; 2]);
}

#[test]
fn ingress_gains_and_loses_a_replica_under_load_and_strands_nothing() {
    let config = r#"routes = [{ filter = "city/manholes/{district}/{asset_id}/telemetry", replica = 1 }, { filter = "$share/culvert/spare/{asset_id}" }]"#;
    let mut site = Site::with(Setup { config, ..Setup::DEFAULT });
    let replica = |site: &mut Site, replica: u8, replicas: u8| {
        site.set("INGRESS__REPLICA", replica.to_string());
        site.set("INGRESS__REPLICAS", replicas.to_string());
        site.start("mqtt-ingress")
    };
    let (_others, first) =
        (site.run("normaliser alerts postgis-sink"), replica(&mut site, 0, 1).ready());
    let publishing = Backfill::publish_paced(&site, 0..120, Duration::from_millis(50));
    site.await_at_least(1);
    // The first restarts too soon, and must keep the route until the second has it.
    first.terminate();
    let first = replica(&mut site, 0, 2).ready();
    let second = replica(&mut site, 1, 2).ready();
    publishing.join().unwrap();
    site.expect_readings(120 * 380);

    second.terminate();
    let publishing = Backfill::publish_paced(&site, 120..240, Duration::from_millis(50));
    site.publish((0..100).map(|cover| (format!("spare/S-{cover}"), "1")));
    let mut leaving = replica(&mut site, 1, 1);
    eventually("it to wait for the first", || leaving.log().contains("keeping its old filters"));
    first.terminate();
    let _first = replica(&mut site, 0, 1).ready();
    assert!(leaving.exit().success());
    publishing.join().unwrap();
    site.publish((100..200).map(|cover| (format!("spare/S-{cover}"), "1")));
    site.expect("SELECT count(*) FILTER (WHERE sensor_id LIKE 'MH-%'), count(DISTINCT sensor_id) FROM culvert.observations", "91200|580");
}
