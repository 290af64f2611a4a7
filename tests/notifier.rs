use std::collections::BTreeSet;
use std::process::Command;
use std::time::Duration;

use culvert_runtime::mqtt::{Connection, Incoming, Outgoing, Session};
use serde_json::{Value, json};

use crate::support::{Backfill, Crew, Server, Setup, Site, eventually, output_of, stack};

const SECRET: &str = "whsec_Y3VsdmVydC10ZXN0LWtleS1vZi0zMi1ieXRlcy1sb25n";
const OPEN: &str = r#"{"cover_open":true}"#;

pub(crate) fn webhook(name: &str, crew: &Crew) -> String {
    format!("[notifier.channels.{name}]\nwebhook = {:?}\nsecret = {SECRET:?}\n", crew.url)
}

/// The Standard Webhooks library must accept each request.
fn verify(crew: &Crew) {
    const VERIFY: &str = "import json, sys, standardwebhooks as s; \
        s.Webhook(sys.argv[1]).verify(sys.argv[2], json.loads(sys.argv[3]))";
    for request in crew.requests() {
        let header = |name: &str| request.headers[name].to_str().unwrap();
        let names = ["webhook-id", "webhook-timestamp", "webhook-signature"];
        let headers: Value = names.into_iter().map(|name| (name, header(name))).collect();
        let arguments = ["-c", VERIFY, SECRET, &request.body, &headers.to_string()];
        output_of(Command::new(stack("PYTHON")).args(arguments));
    }
}

#[test]
fn the_outage_at_two_tells_the_crew_once() {
    let mut site = Site::with(Setup { own_postgres: true, ..Setup::DEFAULT });
    let (crew, pager) = (Crew::new(), Crew::new());
    let alertmanager = Server::start("alertmanager", &site.path(""), &[&pager.url]);
    site.configure(&format!(
        "{}[notifier.channels.pager]\nalertmanager = \"http://127.0.0.1:{}\"",
        webhook("crew", &crew),
        alertmanager.port
    ));
    let culvert = site.run("all");
    let publishing = Backfill::publish_slowly(&site, Backfill::MINUTES);
    site.await_at_least(20_000);
    site.postgres.as_mut().unwrap().restart();
    publishing.join().unwrap();
    Backfill::expect_whole(&site);

    let mut told =
        ["MH-7", "MH-120", "MH-333"].map(|it| format!("alert.raised cover_tripped {it}")).to_vec();
    let expect = |told: &[String]| {
        crew.expect(&told.iter().map(String::as_str).collect::<Vec<_>>());
        eventually("Alertmanager to page", || pager.requests().len() >= told.len());
        let paged = |it: &Value| it["alerts"][0]["labels"]["episode_id"].to_string();
        let sent = |it: &Value| it["id"].to_string();
        assert_eq!(pager.requests().len(), told.len());
        assert_eq!(
            pager.bodies().iter().map(paged).collect::<BTreeSet<_>>(),
            crew.bodies().iter().map(sent).collect()
        );
    };
    expect(&told);
    verify(&crew);

    // The gateway sends it all again, every group starts over, and the database is lost.
    site.publish(Backfill::messages(Backfill::MINUTES));
    site.await_drained(2 * Backfill::READINGS);
    culvert.terminate();
    site.sql("DROP SCHEMA culvert, gis, gis_district CASCADE");
    for group in ["alerts", "postgis-sink", "notifier.crew", "notifier.pager"] {
        site.rewind(group);
    }
    let _culvert = site.run("all");
    Backfill::expect_whole(&site);
    site.await_committed("notifier.crew", "alerts");
    site.await_committed("notifier.pager", "alerts");

    // Anything owed is sent before this.
    site.report("MH-999", [OPEN]);
    told.push("alert.raised cover_tripped MH-999".to_owned());
    expect(&told);
}

#[test]
fn a_dead_channel_delays_no_other_and_is_told_after_a_kill() {
    let (site, live, dead) = (Site::new(), Crew::new(), Crew::new());
    dead.set_down(true);
    site.configure(&(webhook("live", &live) + &webhook("dead", &dead)));
    let (_pipeline, notifier) = (site.run_apart(), site.run("notifier"));
    site.report("MH-1", [OPEN]);
    site.report("MH-2", [OPEN]);
    let both = ["alert.raised cover_tripped MH-1", "alert.raised cover_tripped MH-2"];
    live.expect(&both);
    notifier.waits_for("503");
    site.await_committed("notifier.dead", "alerts");

    drop(notifier);
    dead.set_down(false);
    let _notifier = site.run("notifier");
    dead.expect(&both);
    let ids = |crew: &Crew| crew.bodies().iter().map(|it| it["id"].to_string()).collect();
    let (at_live, at_dead): (BTreeSet<_>, _) = (ids(&live), ids(&dead));
    assert_eq!(at_live, at_dead);
}

#[test]
fn a_trip_is_repeated_until_it_is_acknowledged() {
    let (site, crew) = (Site::new(), Crew::new());
    crew.set_down(true);
    let channel = webhook("crew", &crew);
    site.configure(&format!("[notifier]\nremind_after = \"4s\"\nreminders = 2\n{channel}"));
    let _culvert = site.run("all");
    site.import("id,x,y\nMH-4,565000,5934000\n", "");
    site.command("alerts maintenance --asset MH-4 --from 1m --until 1h");
    let typo = site
        .culvert()
        .args("alerts maintenance --district nroth --for 1h".split(' '))
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&typo.stderr).contains("no district \"nroth\""));
    for cover in ["MH-1", "MH-2", "MH-3", "MH-4"] {
        site.report(cover, [OPEN]);
    }
    site.expect("SELECT count(*) FROM culvert.alerts", "4");
    site.command("alerts shelve MH-3 --for 1h");
    crew.set_down(false);
    eventually("two trips", || crew.requests().len() >= 2);
    site.command("alerts ack MH-2 --by night-shift");

    let about = |cover| crew.notices().into_iter().filter(move |it| it.ends_with(cover)).count();
    eventually("both reminders", || about("MH-1") == 3);
    assert!((1..3).contains(&about("MH-2")), "{:?}", crew.notices());
    assert_eq!((about("MH-3"), about("MH-4")), (0, 0));
    assert_eq!(
        site.sql("SELECT sensor_id, state, acknowledged_by FROM gis.alarm_history ORDER BY 1"),
        "MH-1|unacknowledged|\nMH-2|acknowledged|night-shift\nMH-3|shelved|\nMH-4|suppressed|"
    );
}

#[test]
fn mqtt_keeps_a_sensors_id_within_one_level_and_a_trial_reaches_every_channel() {
    let (site, crew) = (Site::new(), Crew::new());
    site.configure(&format!(
        "[[routes]]\nfilter = \"in\"\n{}[notifier.channels.bus]\nmqtt_topic = \"alarms\"\nclears = true",
        webhook("crew", &crew)
    ));
    let _culvert = site.run("all");
    let mut link = site.runtime.block_on(async {
        let mut link = Connection::open(&site.broker(), "bus", Session::Clean).await.unwrap();
        link.queue(Outgoing::Subscribe(&["alarms/#".to_owned()])).unwrap();
        link.flush().await.unwrap();
        link.receive().await.map(|_| link).unwrap()
    });
    let mut next = || {
        let receive =
            async { tokio::time::timeout(Duration::from_secs(150), link.receive()).await };
        let Incoming::Publish(it) = site.runtime.block_on(receive).unwrap().unwrap() else {
            panic!("not a message");
        };
        json!([
            String::from_utf8_lossy(&it.topic),
            serde_json::from_slice::<Value>(&it.payload).unwrap()["type"]
        ])
    };

    site.command("alerts test");
    assert_eq!(next(), json!(["alarms/test/culvert-alerts-test", "alert.test"]));
    crew.expect(&["alert.test test culvert-alerts-test"]);
    verify(&crew);

    for (is_open, notice) in [(true, "alert.raised"), (false, "alert.cleared")] {
        site.publish([("in", json!({"sensor_id": "a/#+", "cover_open": is_open}).to_string())]);
        assert_eq!(next(), json!(["alarms/cover_tripped/a%2F%23%2B", notice]));
    }

    crew.set_down(true);
    let refused = site.culvert().args(["alerts", "test"]).output().unwrap();
    assert!(!refused.status.success() && String::from_utf8_lossy(&refused.stdout).contains("503"));
}
