//! Something fails in the middle of the backfill, and the result is the same.

use std::process::Command;
use std::time::Duration;

use crate::support::{Backfill, Proxy, SERVICES, Setup, Site, eventually, output_of};

fn killed_twice_mid_burst(victim: &str) {
    let site = Site::new();
    let mut processes = Vec::from(site.run_apart());
    let victim_process =
        processes.remove(SERVICES.iter().position(|name| *name == victim).unwrap());
    Backfill::publish_during(&site, || {
        site.await_at_least(10_000);
        drop(victim_process);
        let second = site.run(victim);
        eventually("it to resume", || second.metric("culvert_records_received_total") > 0.0);
        drop(second);
        processes.push(site.start(victim));
    });
    Backfill::expect_whole(&site);
}

#[test]
fn ingress_killed() {
    killed_twice_mid_burst("mqtt-ingress");
}

#[test]
fn normaliser_killed() {
    killed_twice_mid_burst("normaliser");
}

#[test]
fn alerts_killed() {
    killed_twice_mid_burst("alerts");
}

#[test]
fn sink_killed() {
    killed_twice_mid_burst("postgis-sink");
}

#[test]
fn an_episode_that_is_open_at_a_kill_is_the_one_that_clears() {
    let site = Site::new();
    let (_others, alerts) = (site.run("mqtt-ingress normaliser postgis-sink"), site.run("alerts"));
    site.publish(Backfill::messages(0..101));
    site.await_drained(101 * 380);
    let open = site.sql("SELECT id FROM culvert.alerts WHERE cleared_at IS NULL ORDER BY id");
    drop(alerts);

    let alerts = site.start("alerts");
    site.publish(Backfill::messages(101..240));
    Backfill::expect_whole(&site);
    assert_eq!(site.sql("SELECT id FROM culvert.alerts ORDER BY id"), open);
    assert_eq!(
        alerts.metric("culvert_records_received_total"),
        139.0 * 380.0,
        "state was restored, not rebuilt"
    );
}

#[test]
fn database_crashed_and_down_for_a_minute() {
    let mut site = Site::with(Setup { own_postgres: true, ..Setup::DEFAULT });
    let culvert = site.run("all");
    let publishing = Backfill::publish_slowly(&site, Backfill::MINUTES);
    site.await_at_least(10_000);
    site.postgres.as_mut().unwrap().stop();
    culvert.waits_for("postgis-sink: waiting for the database");
    std::thread::sleep(Duration::from_secs(60));
    assert!(culvert.get("/healthz").contains("200 OK"));
    site.postgres.as_mut().unwrap().restart();
    publishing.join().unwrap();
    Backfill::expect_whole(&site);
    culvert.ready().terminate();
}

#[test]
fn database_read_only_after_a_failover() {
    let site = Site::new();
    let culvert = site.run("all");
    let set_read_only = |is_on: bool| {
        site.administer(&format!(
            "ALTER DATABASE {} SET default_transaction_read_only = {is_on}",
            site.name
        ));
        site.administer(&format!(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{}'",
            site.name
        ));
    };
    Backfill::publish_during(&site, || {
        site.await_at_least(1);
        set_read_only(true);
        culvert.waits_for("read-only");
        set_read_only(false);
    });
    Backfill::expect_whole(&site);
}

#[test]
fn database_restored_under_a_running_sink() {
    let site = Site::new();
    let culvert = site.run("all");
    let (dump, url) = (site.path("dump"), site.database_url());
    let restore = |options: &[&str]| {
        output_of(
            Command::new("pg_restore")
                .args(options)
                .args(["--exit-on-error", "-d", &url])
                .arg(&dump),
        );
    };
    Backfill::publish_during(&site, || {
        site.await_at_least(5_000);
        output_of(Command::new("pg_dump").args(["-Fc", &url, "-f"]).arg(&dump));
        site.await_at_least(30_000);
        restore(&["--clean", "--if-exists"]);
    });
    Backfill::expect_whole(&site);

    // With no traffic, nothing but the sink's own check can notice.
    restore(&["--clean", "--if-exists", "--single-transaction"]);
    Backfill::expect_whole(&site);

    site.administer(&format!("DROP DATABASE {} WITH (FORCE)", site.name));
    site.administer(&format!("CREATE DATABASE {}", site.name));
    culvert.waits_for("the schema");
    restore(&[]);
    Backfill::expect_whole(&site);
}

#[test]
fn kafka_killed_and_restarted() {
    let mut site = Site::with(Setup { own_kafka: true, ..Setup::DEFAULT });
    let culvert = site.run("all");
    let publishing = Backfill::publish_slowly(&site, Backfill::MINUTES);
    site.await_at_least(10_000);
    site.kafka.as_mut().unwrap().stop();
    culvert.waits_for("mqtt-ingress: mqtt: waiting for Kafka");
    site.kafka.as_mut().unwrap().restart();
    publishing.join().unwrap();
    Backfill::expect_whole(&site);
    culvert.ready().terminate();
}

#[test]
fn the_link_to_the_broker_cut_again_and_again() {
    let mut site = Site::new();
    let link = Proxy::to(site.mosquitto.port);
    site.set("MQTT__URL", format!("mqtt://127.0.0.1:{}", link.port));
    let _culvert = site.run("all");
    Backfill::publish_during(&site, || {
        for stored in [5_000, 20_000, 35_000, 50_000] {
            site.await_at_least(stored);
            link.cut();
            link.mend();
        }
    });
    Backfill::expect_whole(&site);
}

#[test]
fn services_start_before_their_servers_and_say_what_they_wait_for() {
    let mut site = Site::with(Setup { own_postgres: true, ..Setup::DEFAULT });
    site.mosquitto.stop();
    site.postgres.as_mut().unwrap().stop();
    let culvert = site.start("all");
    culvert.waits_for("mqtt-ingress: waiting for the MQTT broker at 127.0.0.1");
    culvert.waits_for("postgis-sink: waiting for the database");
    site.mosquitto.restart();
    site.postgres.as_mut().unwrap().restart();
    let _culvert = culvert.ready();
    site.publish(Backfill::messages(0..1));
    site.expect_readings(380);
}
