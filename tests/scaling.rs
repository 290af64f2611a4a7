use nix::sys::signal::Signal;

use crate::support::{Backfill, Site, eventually};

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
