//! Where every partition's reports meet: `sensor_silent`, `district_silent` and `pipeline_blind`.

use std::collections::BTreeMap;
use std::time::Duration;

use culvert_model::{AlertKind, Episode, Keyed, Metrics, Named, Text, Time, Value, avro_record};
use serde::{Deserialize, Serialize};

use crate::Rules;
use crate::silence::{Heard, Quiet, Report};
use crate::span::{Latch, Outlet, Span};

/// A group is silent once this many of its sensors are quiet, and this share.
const FEWEST: i64 = 5;
const SHARE: f64 = 0.3;

/// An ingress that stays away this long has been taken out.
pub const FORGET_INGRESS_AFTER: Duration = Duration::from_hours(7 * 24);

/// No sensor has an empty id.
const BOARD: &str = "";

/// What the judge remembers: a quiet sensor under its id, and all else under the empty one.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Case {
    absence: Option<Absence>,
    board: Option<Box<Board>>,
}

avro_record!(Case, "../schemas/case.v1.avsc");

#[derive(Debug, Serialize, Deserialize)]
struct Absence {
    quiet: Quiet,
    ingress: Text,
    /// The silent group that speaks for it.
    held_by: Option<Text>,
    /// Its group is back, so it counts towards no other.
    is_straggler: bool,
    span: Option<Span>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Board {
    feeds: BTreeMap<Text, Feed>,
    silent_groups: BTreeMap<Text, Latch>,
}

/// The reports about one ingress, by partition.
#[derive(Debug, Default, Serialize, Deserialize)]
struct Feed {
    times: Vec<Time>,
    sizes: Vec<Named<i64>>,
    blind: Latch,
}

impl Feed {
    /// As `now`, leaving out the partitions that have not reported yet.
    fn last_seen(&self) -> Option<Time> {
        self.times.iter().copied().filter(|at| at.0 > 0).min()
    }

    fn now(&self) -> Time {
        self.times.iter().copied().min().unwrap_or_default()
    }
}

pub struct Judge<'a> {
    pub cases: &'a mut Keyed<Case>,
    pub episodes: &'a mut Vec<Episode>,
}

impl Judge<'_> {
    pub fn see(&mut self, report: Report) {
        self.with_board(|judge, board| {
            let Report { partition, partitions, ingress, at, sizes, quiet, heard, is_partial } =
                report;
            let feed = board.feeds.entry(ingress.clone()).or_default();
            feed.times.resize(partitions.clamp(1, 65_535) as usize, Time(0));
            feed.sizes.resize_with(feed.times.len(), Named::default);
            // A partition that restarts repeats what it has said.
            let Some(index) = usize::try_from(partition)
                .ok()
                .filter(|index| feed.times.get(*index).is_some_and(|last| *last < at))
            else {
                return;
            };
            heard.into_iter().for_each(|heard| judge.hear(heard));
            quiet
                .into_iter()
                .filter(|it| !it.sensor_id.is_empty())
                .for_each(|quiet| judge.miss(quiet, &ingress));
            if is_partial {
                return;
            }
            let before = feed.now();
            feed.times[index] = at;
            if let Some(sizes) = sizes {
                feed.sizes[index] = sizes;
            }
            if feed.now() > before {
                judge.judge(board, &ingress);
            }
        });
    }

    /// The one rule of the wall's clock: ticks have stopped crossing the pipeline, or come late.
    pub fn check_sight(&mut self, rules: &Rules, now: Time, has_left: impl Fn(&str) -> bool) {
        let is_blind =
            |feed: &Feed| now.since(feed.last_seen().unwrap_or(now)) > rules.blind_after();
        let is_gone = |ingress: &str, feed: &Feed| {
            has_left(ingress) || feed.times.iter().all(|at| now.since(*at) > FORGET_INGRESS_AFTER)
        };
        let feeds =
            self.cases.get(BOARD).and_then(|case| case.board.as_ref()).map(|board| &board.feeds);
        if feeds.into_iter().flatten().all(|(ingress, feed)| {
            is_blind(feed) == feed.blind.is_raised() && !is_gone(ingress, feed)
        }) {
            return;
        }
        self.with_board(|judge, board| {
            board.feeds.retain(|ingress, feed| {
                let outlet = &mut Outlet {
                    sensor_id: ingress,
                    district: None,
                    received_at: now,
                    episodes: judge.episodes,
                };
                if is_blind(feed) && !is_gone(ingress, feed) {
                    let last_seen = feed.last_seen().unwrap_or(now);
                    feed.blind.raise(AlertKind::PipelineBlind, last_seen, Metrics::default, outlet);
                } else {
                    feed.blind.clear(AlertKind::PipelineBlind, now, outlet);
                }
                !is_gone(ingress, feed)
            });
        });
    }

    fn with_board(&mut self, work: impl FnOnce(&mut Self, &mut Board)) {
        let mut board = self.cases.change(BOARD).board.take().unwrap_or_default();
        work(self, &mut board);
        self.cases.change(BOARD).board = Some(board);
    }

    fn hear(&mut self, Heard { sensor_id, at }: Heard) {
        if self.cases.get(&sensor_id).is_none_or(|case| case.absence.is_none()) {
            return;
        }
        if let Some(Absence { quiet, span: Some(mut span), .. }) =
            self.cases.remove(&sensor_id).and_then(|case| case.absence)
        {
            outlet(&quiet, at, self.episodes).clear(AlertKind::SensorSilent, &mut span, at);
        }
    }

    fn miss(&mut self, quiet: Quiet, ingress: &Text) {
        let absence = &mut self.cases.change(&quiet.sensor_id).absence;
        absence.get_or_insert(Absence {
            quiet,
            ingress: ingress.clone(),
            held_by: None,
            is_straggler: false,
            span: None,
        });
    }

    fn judge(&mut self, board: &mut Board, ingress: &Text) {
        let now = board.feeds[ingress].now();
        let (mut quiet_by_group, mut due) = (BTreeMap::<Text, i64>::new(), Vec::new());
        for absence in self
            .cases
            .iter()
            .filter_map(|(_, case)| case.absence.as_ref())
            .filter(|it| it.span.is_none())
        {
            let counts_for = if absence.held_by.is_some() {
                absence.held_by.as_slice()
            } else {
                &absence.quiet.groups
            };
            for group in counts_for.iter().filter(|_| !absence.is_straggler) {
                *quiet_by_group.entry(group.clone()).or_default() += 1;
            }
            if absence.held_by.is_none()
                && absence.ingress == *ingress
                && absence.quiet.due_at <= now
            {
                due.push((absence.quiet.due_at, absence.quiet.sensor_id.clone()));
            }
        }
        let Board { feeds, silent_groups } = board;
        let size = |group: &str| {
            feeds
                .values()
                .flat_map(|feed| &feed.sizes)
                .filter_map(|sizes| sizes.get(group))
                .sum::<i64>()
        };
        let quiet = |group: &str| quiet_by_group.get(group).copied().unwrap_or(0);
        let enough = |group: &str| FEWEST.max((SHARE * size(group) as f64).ceil() as i64);

        silent_groups.retain(|group, latch| {
            let is_back = 2 * quiet(group) < enough(group);
            if is_back {
                latch.clear(
                    AlertKind::DistrictSilent,
                    now,
                    &mut group_outlet(group, &district_of(group), now, self.episodes),
                );
                self.release_stragglers(group, now);
            }
            !is_back
        });

        due.sort_unstable();
        for (due_at, sensor_id) in due {
            let Some(absence) = &mut self.cases.change(&sensor_id).absence else { continue };
            let groups = || absence.quiet.groups.iter().filter(|_| !absence.is_straggler);
            let group = (groups().find(|group| silent_groups.contains_key(*group)))
                .or_else(|| groups().find(|group| quiet(group) >= enough(group)));
            if let Some(group) = group.cloned() {
                let counts = || {
                    Metrics::from_iter([
                        ("quiet", Value::Long(quiet(&group))),
                        ("sensors", Value::Long(size(&group))),
                    ])
                };
                let latch = silent_groups.entry(group.clone()).or_default();
                latch.raise(
                    AlertKind::DistrictSilent,
                    due_at,
                    counts,
                    &mut group_outlet(&group, &district_of(&group), now, self.episodes),
                );
                absence.held_by = Some(group);
            } else {
                let evidence = Metrics::from_iter([(
                    "heard_at",
                    Value::from(absence.quiet.heard_at.to_string().as_str()),
                )]);
                let span = absence.span.insert(Span {
                    raised_at: due_at,
                    ..Span::new(absence.quiet.heard_at, now, evidence)
                });
                outlet(&absence.quiet, now, self.episodes).publish(AlertKind::SensorSilent, span);
            }
        }
    }

    /// Each gets as long again as it had, since a network comes back by degrees.
    fn release_stragglers(&mut self, group: &Text, now: Time) {
        let is_held = |case: &Case| {
            case.absence.as_ref().is_some_and(|it| it.held_by.as_ref() == Some(group))
        };
        let held: Vec<_> = self
            .cases
            .iter()
            .filter(|(_, case)| is_held(case))
            .map(|(sensor_id, _)| sensor_id.clone())
            .collect();
        for sensor_id in held {
            let Some(absence) = &mut self.cases.change(&sensor_id).absence else { continue };
            absence.quiet.due_at = now + absence.quiet.due_at.since(absence.quiet.heard_at);
            (absence.held_by, absence.is_straggler) = (None, true);
        }
    }
}

fn outlet<'a>(quiet: &'a Quiet, received_at: Time, episodes: &'a mut Vec<Episode>) -> Outlet<'a> {
    Outlet { sensor_id: &quiet.sensor_id, district: quiet.district.as_ref(), received_at, episodes }
}

fn district_of(group: &str) -> Option<Text> {
    group.strip_prefix("district ").map(Text::from)
}

fn group_outlet<'a>(
    group: &'a str,
    district: &'a Option<Text>,
    received_at: Time,
    episodes: &'a mut Vec<Episode>,
) -> Outlet<'a> {
    Outlet {
        sensor_id: district.as_deref().unwrap_or(group),
        district: district.as_ref(),
        received_at,
        episodes,
    }
}
